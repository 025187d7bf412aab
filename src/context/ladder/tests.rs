//! Runs the whole ladder on tool_calls-up conversations, and checks the requests that come out.

use std::sync::Arc;

use serde_json::json;

use super::*;
use crate::context::{TokenCalibration, build_request};
use crate::protocol::*;
use crate::text::tokens;

const MINUTE: i64 = 60_000;

/// A branch of a log, with the inputs that compaction gets for it.
struct TestConversation {
    branch: Vec<Arc<Entry>>,
    limits: CompactionSettings,
    window: u64,
    now: i64,
    cold: bool,
}

impl TestConversation {
    fn new(window: u64) -> Self {
        let mut history =
            Self { branch: Vec::new(), limits: CompactionSettings::default(), window, now: 0, cold: false };
        history.add(EntryBody::Setup(RequestSetup {
            system: vec![PromptSection { name: "rules".into(), text: "Be brief.".into() }],
            ..Default::default()
        }));
        history.user("the task");
        history
    }

    fn add(&mut self, body: EntryBody) -> EntryId {
        let id = EntryId(self.branch.len() as u32 + 1);
        self.branch.push(Arc::new(Entry::new(id, None, self.now, body)));
        id
    }

    fn user(&mut self, text: &str) -> EntryId {
        self.add(EntryBody::User(UserMessage { text: text.into(), ..Default::default() }))
    }

    /// Adds a reply with calls, each given as its arguments and its output if it got one. Returns the last entry's id.
    fn round(&mut self, text: &str, calls: &[(serde_json::Value, Option<String>)]) -> EntryId {
        let id = |nth: usize| format!("c{nth}");
        self.add(EntryBody::Request(RequestRecord::default()));
        let tool_calls =
            calls.iter().enumerate().map(|(nth, (arguments, _))| ToolCall::new(&id(nth), "tool", arguments)).collect();
        let mut last = self.add(EntryBody::Assistant(AssistantMessage {
            text: text.into(),
            calls: tool_calls,
            native: vec![json!("signed")],
            reasoning: None,
        }));
        for (nth, (arguments, output)) in calls.iter().enumerate() {
            let Some(output) = output else { continue };
            let seen = arguments["path"].as_str().map(|path| SeenFile {
                path: path.into(),
                hash: String::new(),
                extent: Default::default(),
            });
            last = self.add(EntryBody::ToolResult(ToolResult {
                call: CallId(id(nth)),
                status: ToolStatus::Ok,
                output: output.clone().into(),
                duration_ms: 0,
                detail: ToolDetail { seen, ..Default::default() },
            }));
        }
        last
    }

    fn result(&mut self, arguments: serde_json::Value, tokens: u64) -> EntryId {
        self.round("", &[(arguments, Some(words(tokens)))])
    }

    fn small_rounds(&mut self, count: usize) {
        for _ in 0..count {
            self.result(json!({"n": self.branch.len()}), 5);
        }
    }

    fn counts(&self) -> TokenCounts<'_> {
        TokenCounts::of(&self.branch, TokenCalibration::default())
    }

    fn text_of(&self, id: EntryId) -> String {
        self.counts().view.items.iter().find(|item| item.id == id).unwrap().text.to_string()
    }

    /// Logs every step that the planner asks for, and returns their kinds. With no `summary`, summarising fails.
    fn compact(&mut self, summary: Option<&str>) -> Vec<ReductionKind> {
        let mut planner = CompactionPlanner::default();
        let mut rungs = Vec::new();
        let limits = self.limits;
        let inputs = CompactionInputs {
            limits: &limits,
            window: self.window,
            reply_reserve: self.window / 8,
            now: self.now,
            cache_is_cold: self.cold,
            cache_read_price_ratio: 0.1,
            may_summarise: true,
            max_result_bytes: 30_000,
            outputs_folder: Path::new("/outputs"),
        };
        loop {
            let counts = self.counts();
            let reduction = match planner.next(&counts, &inputs) {
                None => return rungs,
                Some(CompactionStep::Apply(reduction)) => reduction,
                Some(CompactionStep::Summarise(_, _)) if summary.is_none() => continue,
                Some(CompactionStep::Summarise(selection, rung)) => {
                    selection.to_reduction(&counts, rung, summary.unwrap())
                }
            };
            rungs.push(reduction.rung);
            self.add(EntryBody::Reduction(reduction));
        }
    }
}

fn words(tokens: u64) -> String {
    "word ".repeat(tokens as usize)
}

fn assert_valid(messages: &[ModelMessage]) {
    assert!(matches!(messages[0], ModelMessage::User(..)));
    let mut unanswered: Vec<&CallId> = Vec::new();
    for message in messages {
        match message {
            ModelMessage::ToolResult { call, output, .. } => {
                assert!(unanswered.pop() == Some(*call) && !output.is_empty())
            }
            ModelMessage::User(..) => assert!(unanswered.is_empty()),
            ModelMessage::Assistant(reply) => {
                assert!(unanswered.is_empty() && reply.calls.iter().all(|call| call.arguments.starts_with('{')));
                unanswered = reply.calls.iter().rev().map(|call| &call.id).collect();
            }
        }
    }
    assert!(unanswered.is_empty());
}

#[test]
fn every_request_is_valid_fits_holds_the_current_prompt_and_extends_the_last_unless_a_reduction_lies_between() {
    let mut used = Vec::new();
    let small_windows = [4_000, 4_000, 6_000, 8_000, 16_000, 32_000];
    let mut cases: Vec<_> = (0..18).zip(small_windows.into_iter().cycle()).collect();
    cases.extend([(24, 256_000), (25, 1_000_000)]);
    for (seed, window) in cases {
        let mut history = TestConversation::new(window);
        let mut random = fastrand::Rng::with_seed(seed);
        // A collapse usually leaves nothing for the full summary to do.
        if seed % 4 == 2 {
            history.limits.collapse_percent = 100;
        }
        let mut current_prompt = "the task".to_owned();
        let mut previous = Vec::new();
        let steps = if window > 100_000 { 14 } else { 50 };
        for step in 0..steps {
            let mut text = |largest: u64| {
                let tokens = 1 + random.u64(..largest) * random.u64(..100) / 100;
                ["word ", "中", "{x=1}"][random.usize(..3)].repeat(tokens as usize)
            };
            let reply = text(window / 4);
            let prompt = text(window / 20);
            let argument = text(window / 4);
            let outputs = [text(window / 3), text(window / 8), text(30)];
            history.now += random.i64(0..4 * MINUTE);
            history.cold = random.u8(..10) == 0;
            let calls = outputs.map(|output| {
                let path = random.u8(..5).to_string();
                let content = if random.u8(..9) == 0 { &argument } else { "" };
                let is_answered = random.u8(..20) > 0;
                (json!({"path": path, "content": content}), is_answered.then_some(output))
            });
            if random.u8(..6) == 0 {
                history.round(&reply, &[]);
                current_prompt = format!("request {step} {prompt}");
                history.user(&current_prompt);
            } else {
                history.round(if random.bool() { &reply } else { "" }, &calls[random.usize(..3)..]);
            }
            let rungs = history.compact((seed % 2 == 0 || random.bool()).then_some("a summary"));
            let request = build_request(&history.branch);
            assert_valid(&request.messages);
            assert!(
                tokens::of_request(&request).tokens() <= window - window / 16,
                "seed {seed}, step {step}: {rungs:?}"
            );
            assert!(
                request
                    .messages
                    .iter()
                    .any(|message| matches!(message, ModelMessage::User(text, _) if text.starts_with(&current_prompt))),
                "seed {seed}, step {step}"
            );
            let shapes: Vec<_> = request.messages.iter().map(shape).collect();
            assert!(!rungs.is_empty() || shapes.starts_with(&previous), "seed {seed}, step {step}");
            previous = shapes;
            used.extend(rungs);
        }
    }
    for rung in [
        ReductionKind::Budget,
        ReductionKind::Prune,
        ReductionKind::Collapse,
        ReductionKind::Summary,
        ReductionKind::Snip,
    ] {
        assert!(used.contains(&rung), "{rung:?} was never used");
    }
}

/// Enough of a message to tell whether a later request has changed it.
fn shape(message: &ModelMessage) -> (String, usize) {
    match message {
        ModelMessage::User(text, images) => (text.to_string(), images.len()),
        ModelMessage::ToolResult { output, .. } => ((*output).to_owned(), 0),
        ModelMessage::Assistant(reply) => {
            (reply.calls.iter().fold(reply.text.to_owned(), |text, call| text + &call.arguments), reply.native.len())
        }
    }
}

#[test]
fn one_turn_of_sixty_rounds_can_be_cut_at_every_budget() {
    for (window, summary) in (1000..9000).step_by(250).flat_map(|window| [(window, Some("a summary")), (window, None)])
    {
        let mut history = TestConversation::new(window);
        for round in 0..60 {
            history.round(
                &words(60),
                &[(json!({"a": round}), Some(words(20))), (json!({"b": round}), (round != 30).then(|| words(20)))],
            );
        }
        history.compact(summary);
        let request = build_request(&history.branch);
        assert_valid(&request.messages);
        assert!(history.counts().total <= window - window / 8, "{window}");
        assert!(matches!(&request.messages[0], ModelMessage::User(text, _) if text.starts_with("the task")));
    }
}

#[test]
fn one_result_takes_at_most_half_the_window_and_less_as_it_fills() {
    let mut history = TestConversation::new(8000);
    let large = history.result(json!({}), 7000);
    assert_eq!(history.compact(None), [ReductionKind::Budget]);
    assert!((3500..=4000).contains(&history.counts().tokens[2]));
    assert!(history.text_of(large).contains(&format!("/outputs/step-{large}.txt (use grep")));

    let mut history = TestConversation::new(8000);
    history.round(&words(4000), &[(json!({}), Some(words(3000)))]);
    history.compact(None);
    assert!((5500..=6000).contains(&history.counts().total));
}

#[test]
fn a_large_argument_goes_once_it_has_run() {
    let mut history = TestConversation::new(256_000);
    history.result(json!({"content": words(10_000)}), 5);
    assert_eq!(history.compact(None), [ReductionKind::Budget]);
    assert!(history.counts().total < 500);
}

#[test]
fn a_file_read_again_or_changed_and_a_duplicate_go_but_a_page_and_a_pin_stay() {
    let mut history = TestConversation::new(256_000);
    let reads = ["again", "changed", "paged", "pinned"].map(|path| history.result(json!({"path": path}), 1000));
    let duplicate = history.result(json!({"command": "ls"}), 1000);
    let later_calls = [
        json!({"path": "again", "limit": 9}),
        json!({"path": "paged", "offset": 50}),
        json!({"path": "pinned"}),
        json!({"command": "ls"}),
    ];
    for arguments in later_calls {
        history.result(arguments, 1000);
    }
    let change = FileChange { path: RawPath::new("changed"), before: FileState::Absent, after: FileState::Absent };
    history.add(EntryBody::Files(FileChanges { changes: vec![change], ..Default::default() }));
    let pin = vec![ReductionEdit::Pin { entry: reads[3], pinned: true }];
    history.add(EntryBody::Reduction(ContextReduction {
        rung: ReductionKind::Manual,
        edits: pin,
        from: None,
        before: 0,
        after: 0,
    }));
    history.small_rounds(1);

    assert_eq!(history.compact(None), []);
    history.cold = true;
    assert_eq!(history.compact(None), [ReductionKind::Prune]);
    let cleared =
        [reads[0], reads[1], reads[2], reads[3], duplicate].map(|id| history.text_of(id).starts_with("[tool"));
    assert_eq!(cleared, [true, true, false, false, true]);
}

#[test]
fn only_the_latest_images_stay() {
    let mut history = TestConversation::new(256_000);
    let image = Image { name: "a".into(), path: "/a.png".into(), media_type: String::new(), width: 2000, height: 2000 };
    for _ in 0..3 {
        history.add(EntryBody::User(UserMessage {
            text: "look".into(),
            images: vec![image.clone()],
            ..Default::default()
        }));
        history.small_rounds(4);
    }
    history.cold = true;
    history.compact(None);
    let counts = history.counts();
    let looks = counts.view.items.iter().filter(|item| item.text.starts_with("look"));
    assert_eq!(looks.map(|item| item.images.len()).collect::<Vec<_>>(), [0, 1, 1]);
}

#[test]
fn age_makes_a_result_eligible_and_the_clock_setting_makes_it_go() {
    let mut history = TestConversation::new(256_000);
    let old = history.round(&words(3000), &[(json!({}), Some("中".repeat(9000)))]);
    history.small_rounds(5);
    history.now = 6 * MINUTE;
    assert_eq!(history.compact(None), []);

    history.limits.age = AgePruningMode::Clock;
    history.compact(None);
    assert_eq!(history.text_of(old).matches('中').count(), 3000);
    history.now = 10 * MINUTE;
    history.compact(None);
    assert_eq!(history.text_of(old), format!("[tool: an old result. The full text is in /outputs/step-{old}.txt]"));
    assert_eq!((history.compact(None), history.counts().view.items[1].text.len()), (vec![], words(3000).len()));
}

#[test]
fn a_warm_cache_is_given_up_only_when_carrying_the_needless_text_has_cost_more_than_the_rewrite() {
    let mut history = TestConversation::new(256_000);
    history.result(json!({}), 7000);
    history.round(&words(7000), &[]);
    history.now = 11 * MINUTE;
    let waited = (1..100).find(|_| {
        history.small_rounds(1);
        !history.compact(None).is_empty()
    });
    assert!((18..24).contains(&waited.unwrap()), "{waited:?}");
}

#[test]
fn a_collapse_keeps_the_start_and_the_recent_work_and_only_replies_before_it_keep_their_signatures() {
    let mut history = TestConversation::new(10_000);
    for turn in 0..8 {
        history.round(&words(900), &[]);
        history.user(&format!("turn {turn}"));
    }
    assert_eq!(history.compact(Some("what happened")), [ReductionKind::Collapse]);
    let counts = history.counts();
    let texts: Vec<_> = counts.view.items.iter().map(|item| crate::text::head(&item.text, 13)).collect();
    assert_eq!(texts, ["the task", "what happened", "turn 5", "word word wor", "turn 6", "word word wor", "turn 7"]);
    assert!(
        build_request(&history.branch)
            .messages
            .iter()
            .all(|message| !matches!(message, ModelMessage::Assistant(reply) if !reply.native.is_empty()))
    );
}
