//! What a job's runs may do and spend. It is set when the job is added, and is part of the stored format.

use std::sync::Arc;

use anyhow::Result;
use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use crate::config::{Model, ModelRegistry, Paths, Settings, demo};
use crate::i18n::{Message, msg};
use crate::policy::{PermissionGate, PermissionRule};
use crate::protocol::{Currency, ModelChoice, Money, PermissionMode, RuleKind, RuleOrigin, RuleText, UserRole};

/// The permission mode, rules, tools, model and cost cap of a job's runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ScheduledJobPermissions {
    pub mode: PermissionMode,
    pub role: UserRole,
    /// The only tools that it may use, or `None` for all of them.
    pub tools: Option<Vec<String>>,
    /// The rules of each kind, in the order of [`RuleKind::ALL`].
    pub rules: [Vec<String>; 3],
    /// With `None`, the job uses the default model of the instance that runs it.
    pub model: Option<ModelChoice>,
    /// The most that one run may cost.
    pub max_cost: Money,
}

impl ScheduledJobPermissions {
    /// Copies a session's current permissions.
    /// If the session's cost cap is lower than `cron.maxCost`, the job takes it.
    pub fn from_session(gate: &PermissionGate, model: &Model, settings: &Settings) -> Self {
        let mut lasting_rules = gate.rules();
        lasting_rules.retain(|rule| rule.origin != RuleOrigin::Skill);
        let rules = RuleKind::ALL
            .map(|kind| lasting_rules.iter().filter(|rule| rule.kind == kind).map(|rule| rule.text.clone()).collect());
        let default_cap = Money::new(settings.cron.max_cost, currency_of(model).unwrap_or_default());
        let max_cost = match settings.limits.cost_caps.session {
            Some(cap) if cap.currency == default_cap.currency && cap.pico < default_cap.pico => cap,
            _ => default_cap,
        };
        let model = Some(ModelChoice { model: model.id(), effort: model.effort });
        Self { mode: gate.mode, role: gate.role(), tools: settings.tools.clone(), rules, model, max_cost }
    }

    /// Adds an allow rule, which is checked as the job's folder would read it.
    pub fn allow(&mut self, rule: &str, paths: &Paths) -> Result<()> {
        let text = rule.trim().to_owned();
        PermissionRule::parse(RuleText { kind: RuleKind::Allow, text: text.clone(), origin: RuleOrigin::Job }, paths)?;
        for (kind, texts) in RuleKind::ALL.into_iter().zip(&mut self.rules) {
            if kind == RuleKind::Allow && !texts.contains(&text) {
                texts.push(text.clone());
            }
        }
        Ok(())
    }

    pub fn permission_gate(&self, settings: &Settings) -> Result<PermissionGate> {
        let origin = RuleOrigin::Job;
        let mut rules = Vec::new();
        for (kind, texts) in RuleKind::ALL.into_iter().zip(&self.rules) {
            for text in texts {
                rules.push(RuleText { kind, text: text.clone(), origin: origin.clone() });
            }
        }
        PermissionGate::new(settings, &mut Vec::new()).with_permissions(self.mode, self.role, &rules)
    }

    /// The model that a run uses, and its cost cap.
    /// A job that names no model is capped in the default model's currency.
    pub fn resolve_model(&self, settings: &Settings) -> Result<(Arc<Model>, Money)> {
        let default_model = &settings.default_model();
        let Some(choice) = &self.model else {
            let currency = currency_of(default_model).unwrap_or_default();
            return Ok((default_model.clone(), Money { currency, ..self.max_cost }));
        };
        let mut model = if !self.needs_a_real_model() {
            ModelRegistry::demo_model()
        } else if choice.model == default_model.id() {
            Model::clone(default_model)
        } else {
            settings.model_registry.resolve_by_name(&choice.model, default_model)?
        };
        if model.effort != choice.effort {
            model = model.with_effort(choice.effort)?;
        }
        Ok((Arc::new(model), self.max_cost))
    }

    pub fn needs_a_real_model(&self) -> bool {
        self.model.as_ref().is_some_and(|choice| demo::find(&choice.model).is_none())
    }

    pub fn describe(&self) -> Message {
        let mut parts = vec![msg!("schedule-permission-mode", mode = self.mode.label())];
        if self.role != UserRole::Owner
            && let Some(role) = self.role.to_possible_value()
        {
            parts.push(msg!("schedule-permission-role", role = role.get_name()));
        }
        for (kind, texts) in RuleKind::ALL.into_iter().zip(&self.rules) {
            if kind == RuleKind::Allow && !texts.is_empty() {
                parts.push(msg!("common-allow-rules", count = texts.len()));
            }
        }
        if let Some(tools) = &self.tools {
            parts.push(msg!("schedule-permission-tools", tools = tools.join(" ")));
        }
        if let Some(choice) = &self.model {
            parts.push(Message::verbatim(&choice.model));
        }
        msg!("schedule-permissions", permissions = Message::list(parts), cost = self.max_cost.to_string())
    }
}

fn currency_of(model: &Model) -> Option<Currency> {
    model.pricing().map(|pricing| pricing.currency())
}
