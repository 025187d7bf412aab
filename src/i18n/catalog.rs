//! The Fluent files. Each is parsed when one of its messages is first needed, so that start-up pays for few of them.

use std::sync::OnceLock;

use fluent_bundle::concurrent::FluentBundle;
use fluent_bundle::{FluentArgs, FluentResource};

use super::Language;

/// The messages whose ids begin with `name` and a hyphen.
pub(super) struct MessageArea {
    pub name: &'static str,
    pub english: LazyBundle,
    pub chinese: LazyBundle,
}

pub(super) struct LazyBundle {
    pub source: &'static str,
    locale: &'static str,
    bundle: OnceLock<FluentBundle<FluentResource>>,
}

macro_rules! areas {
    ($($name:literal),* $(,)?) => {
        [$(MessageArea { name: $name, english: lazy_bundle!("en", $name), chinese: lazy_bundle!("zh-CN", $name) }),*]
    };
}

macro_rules! lazy_bundle {
    ($locale:literal, $area:literal) => {
        LazyBundle {
            source: include_str!(concat!("../../assets/locales/", $locale, "/", $area, ".ftl")),
            locale: $locale,
            bundle: OnceLock::new(),
        }
    };
}

pub(super) static AREAS: [MessageArea; 35] = areas![
    "agent",
    "authorship",
    "bisect",
    "branch",
    "checkpoint",
    "cli",
    "command",
    "common",
    "config",
    "context",
    "copy",
    "cost",
    "extension",
    "git",
    "help",
    "hook",
    "import",
    "knowledge",
    "label",
    "market",
    "policy",
    "project",
    "provider",
    "race",
    "revert",
    "review",
    "schedule",
    "session",
    "setup",
    "switch",
    "text",
    "tool",
    "ui",
    "view",
    "worker",
];

/// `None` if the language has no message with this id.
pub(super) fn format(language: Language, id: &str, arguments: Option<&FluentArgs>) -> Option<String> {
    let (area_name, _) = id.split_once('-')?;
    let area = AREAS.iter().find(|area| area.name == area_name)?;
    let bundle = match language {
        Language::English => area.english.get(),
        Language::Chinese => area.chinese.get(),
    };
    let pattern = bundle.get_message(id)?.value()?;
    // A missing argument shows as its name, and the tests find any.
    Some(bundle.format_pattern(pattern, arguments, &mut Vec::new()).into_owned())
}

/// For an id that is only known at run time, such as one made from the name of a flag.
pub fn lookup(language: Language, id: &str) -> Option<String> {
    format(language, id, None)
}

impl LazyBundle {
    fn get(&self) -> &FluentBundle<FluentResource> {
        self.bundle.get_or_init(|| {
            let mut bundle = FluentBundle::new_concurrent(vec![self.locale.parse().unwrap_or_default()]);
            // The marks that isolate right-to-left text show as boxes in many terminals.
            bundle.set_use_isolating(false);
            let resource = FluentResource::try_new(self.source.to_owned()).unwrap_or_else(|(readable, _)| readable);
            bundle.add_resource_overriding(resource);
            bundle
        })
    }
}
