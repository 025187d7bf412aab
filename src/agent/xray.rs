//! Shows the user what the next request holds, and changes it by hand.

use anyhow::{Context, Result, bail, ensure};
use tokio_util::sync::CancellationToken;

use super::Agent;
use super::think::Errand;
use crate::context::ladder::spans;
use crate::context::{self, Item, Part, Sheet};
use crate::protocol::{
    Body, Edit, Entry, EntryId, Event, ItemKind, Purpose, Reduction, Reshape, Rung, ToolCall, Usage, Xray, XrayItem,
};
use crate::session::now;
use crate::text::{format, tokens};

const DROPPED: &str = "[Dropped by the user.]";
const SIDE_QUESTION: &str =
    "<note>This is a side question. Answer it briefly from what you know, and call no tool.</note>";

impl Agent {
    pub fn xray(&self) -> Xray {
        // Before the first message, and after a change of model or instructions, the prompt is not in the log yet.
        let branch = self.next_branch();
        let sheet = Sheet::of(&branch, self.journal.calibration);
        let fixed = |kind, title: &str, text: String, weight| {
            let (title, tokens) = (title.to_owned(), sheet.count(weight));
            XrayItem { kind, entry: None, title, text: text.into(), tokens, whole_tokens: None, pinned: false }
        };
        let setup = sheet.view.setup.iter();
        let tools = setup.clone().flat_map(|it| &it.tools);
        let mut items: Vec<_> = tools
            .map(|it| {
                fixed(
                    ItemKind::Tool,
                    &it.name,
                    format!("{}\n\n{:#}", it.description, it.parameters),
                    tokens::of_tool(it),
                )
            })
            .collect();
        items.extend(
            setup
                .flat_map(|it| &it.system)
                .map(|it| fixed(ItemKind::Prompt, &it.name, it.text.clone(), tokens::weigh(&it.text))),
        );
        let head = items.len();
        items.extend(sheet.view.items.iter().zip(&sheet.tokens).map(|(item, tokens)| describe(item, *tokens, &sheet)));

        let sent = branch.iter().rposition(|entry| matches!(&entry.body, Body::Request(it) if it.continues_chat()));
        let since = &branch[sent.unwrap_or(0)..];
        let changed =
            since.iter().filter_map(|entry| if let Body::Reduction(it) = &entry.body { it.from } else { None });
        let end = changed.chain(since.first().map(|entry| entry.id)).min();
        let is_warm = sent.is_some()
            && self.journal.ledger.is_alive(now())
            && !since.iter().any(|it| matches!(it.body, Body::Setup(_)));
        let cached = if is_warm {
            head + sheet.view.items.iter().take_while(|item| Some(item.covers.1) < end).count()
        } else {
            0
        };
        let undoable = context::in_force(&branch).last().map(|(_, reduction)| reduction.describe(format::count));
        Xray {
            items,
            cached,
            price: self.line.model.price(&Usage { input: sheet.total, ..Usage::default() }, now()),
            undoable,
        }
    }

    /// The body that would be sent now, as it is but for its layout.
    pub fn exact_request(&self) -> String {
        let branch = self.next_branch();
        let mut request = context::request(&branch);
        request.session = self.log().id();
        let body = self.line.provider.body(&request);
        serde_json::from_slice::<serde_json::Value>(&body)
            .map_or_else(|_| String::from_utf8_lossy(&body).into_owned(), |body| format!("{body:#}"))
    }

    pub async fn side_question(&mut self, question: &str, cancel: &CancellationToken) -> Result<String> {
        ensure!(!question.is_empty(), "ask something, as in /btw what does this flag do?");
        self.services.events.send(Event::Chore(Some("asking on the side"))).await;
        self.fix_setup().await?;
        let prompt = format!("{}\n\n{SIDE_QUESTION}", self.workshop.secrets.redact(question));
        self.run_aside(&Errand { on_main: true, ..Errand::aside(Purpose::SideQuestion, prompt) }, cancel).await
    }

    /// Returns what it did, in words.
    pub async fn reshape(&mut self, reshape: &Reshape, cancel: &CancellationToken) -> Result<String> {
        let sheet = self.journal.sheet();
        let find = |id: &EntryId| {
            sheet.view.items.iter().position(|item| item.id == *id).context("that is no longer in the request")
        };
        let (selection, rung, focus) = match reshape {
            Reshape::Compact(focus) => (spans::all_but_last(&sheet), Rung::Summary, &**focus),
            Reshape::Summarise(one, other) => (spans::between(&sheet, find(one)?, find(other)?), Rung::Collapse, ""),
            Reshape::Undo => {
                let (entry, reduction) = context::in_force(sheet.branch).pop().context("there is nothing to undo")?;
                return self.edit(vec![Edit::Undo { entry: entry.id }], reduction.from).await;
            }
            Reshape::Pin(id) | Reshape::Drop(id) | Reshape::Restore(id) | Reshape::Rewrite(id, _) => {
                let item = &sheet.view.items[find(id)?];
                let (edits, from) =
                    (edits_for(reshape, item)?, (!matches!(reshape, Reshape::Pin(_))).then_some(item.covers.0));
                return self.edit(edits, from).await;
            }
        };
        let selection = selection.context("there is nothing to sum up: the latest request and pins always stay")?;
        self.services.events.send(Event::Chore(Some("summing up"))).await;
        let reduction = self
            .summarise(&selection, rung, Some(focus), cancel)
            .await
            .context("nothing was changed, because there is no summary")?;
        let done = reduction.describe(format::count);
        self.reduce(reduction).await?;
        self.note_summary(Ok(())).await;
        Ok(done)
    }

    async fn edit(&mut self, edits: Vec<Edit>, from: Option<EntryId>) -> Result<String> {
        let before = self.journal.sheet().total;
        let mut reduction = Reduction { rung: Rung::Manual, edits, from, before, after: before };
        reduction.after =
            Sheet::of(&self.branch_with(Body::Reduction(reduction.clone())), self.journal.calibration).total;
        let done = reduction.describe(format::count);
        self.reduce(reduction).await.map(|()| done)
    }

    fn next_branch(&self) -> Vec<std::sync::Arc<Entry>> {
        match self.due_setup(&mut Vec::new()) {
            Ok(Some(setup)) => self.branch_with(setup),
            _ => self.journal.branch().to_vec(),
        }
    }

    fn branch_with(&self, body: Body) -> Vec<std::sync::Arc<Entry>> {
        let entry = Entry { id: EntryId(self.log().last_id().0.saturating_add(1)), parent: None, time: now(), body };
        self.journal.branch().iter().cloned().chain([entry.into()]).collect()
    }
}

fn edits_for(reshape: &Reshape, item: &Item) -> Result<Vec<Edit>> {
    let entry = item.id;
    Ok(match (reshape, &item.part) {
        (Reshape::Pin(_), _) => vec![Edit::Pin { entry, pinned: !item.pinned }],
        (Reshape::Restore(_), _) if item.is_cut => vec![Edit::Restore { entry }],
        (Reshape::Restore(_), _) => bail!("it is whole already"),
        (Reshape::Rewrite(_, text), Part::Summary) if !text.trim().is_empty() => {
            vec![Edit::Text { entry, text: text.clone() }]
        }
        (Reshape::Rewrite(..), _) => bail!("only a summary can be edited, and not to nothing"),
        _ if item.pinned => bail!("it is pinned; unpin it first"),
        (_, Part::Reply(said)) => {
            let calls = said.calls.iter().map(|call| ToolCall { arguments: "{}".into(), ..call.clone() }).collect();
            vec![Edit::Text { entry, text: DROPPED.to_owned() }, Edit::Calls { entry, calls }]
        }
        _ => vec![Edit::Text { entry, text: DROPPED.to_owned() }],
    })
}

fn describe(item: &Item, tokens: u64, sheet: &Sheet) -> XrayItem {
    let (kind, text) = match &item.part {
        Part::User(_) => (ItemKind::User, item.text.to_string()),
        Part::Note(_) => (ItemKind::Note, item.text.to_string()),
        Part::Result(..) => (ItemKind::Result, item.text.to_string()),
        Part::Summary => (ItemKind::Summary, item.text.to_string()),
        Part::Reply(said) => {
            let thought = said.reasoning.map(|it| format!("(thinking) {}", it.text));
            let calls = said.calls.iter().map(|call| format!("{} {}", call.name, call.arguments));
            (
                ItemKind::Reply,
                thought.into_iter().chain([said.text.to_owned()]).chain(calls).collect::<Vec<_>>().join("\n\n"),
            )
        }
    };
    let whole = || {
        let [start, end] = [item.covers.0.0, item.covers.1.0.saturating_add(1)]
            .map(|id| sheet.branch.partition_point(|it| it.id.0 < id));
        let said = sheet
            .branch
            .get(start..end)
            .unwrap_or_default()
            .iter()
            .filter(|entry| !matches!(entry.body, Body::Setup(_)));
        sheet.count(said.map(|entry| tokens::of_entry(&entry.body)).sum())
    };
    let entry = (!matches!(item.part, Part::Result(_, None))).then_some(item.id);
    XrayItem {
        kind,
        entry,
        title: item.title(),
        text: text.trim().into(),
        tokens,
        whole_tokens: item.is_cut.then(whole),
        pinned: item.pinned,
    }
}
