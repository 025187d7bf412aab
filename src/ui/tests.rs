//! Drives the app with keys and events, and checks the requests that it sends and what it draws.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crossterm::event::KeyCode;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::app::App;
use super::composer::Composer;
use super::draw::{Canvas, Highlighter, Theme};
use super::input::InputRouter;
use super::state::UiState;
use super::terminal::TerminalInput;
use super::{commands, view};
use crate::i18n::Message;
use crate::protocol::{
    BackEndChannels, BackgroundJob, BranchState, Command, Entry, EntryBody, EntryId, Event, PromptCostEstimate, Query,
    QueryResult, Race, RaceBoard, RaceBranch, RaceKind, RaceRecord, Reply, Request, Response, RewindPreview, RuleKind,
    RuleOrigin, RuleText, TurnEnd, channels,
};

const LATER: Duration = Duration::from_secs(60);

/// An app whose worker is played by the test.
struct TestScreen {
    app: App,
    router: InputRouter,
    worker: BackEndChannels,
}

impl TestScreen {
    fn during_turn() -> Self {
        let (front_end, worker) = channels();
        let app = App::new(UiState::default(), Composer::new(Vec::new()), Theme::default(), front_end.commands);
        let mut screen = Self { app, router: InputRouter::default(), worker };
        screen.receive(Event::TurnStarted);
        screen
    }

    fn press(&mut self, key: KeyCode) {
        self.router.route(&mut self.app, TerminalInput::Key(key.into()), Instant::now());
    }

    fn submit(&mut self, text: &str) {
        self.app.composer.set_text(text);
        self.press(KeyCode::Enter);
    }

    fn receive(&mut self, event: Event) {
        self.app.handle_event(event, Instant::now());
        self.app.settle(Instant::now());
    }

    fn reply(&mut self, request: &Request, response: Response) {
        self.receive(Event::Reply(Reply { id: request.id, response }));
    }

    fn wait(&mut self) {
        self.app.settle(Instant::now() + LATER);
    }

    fn next_request(&mut self) -> Option<Request> {
        self.worker.requests.try_recv().ok().map(|(request, _)| request)
    }

    fn is_stopping(&self) -> bool {
        self.app.state.turn.as_ref().is_some_and(|turn| turn.stopping)
    }

    fn text(&mut self) -> String {
        self.frame(Instant::now()).content.iter().map(|cell| cell.symbol()).collect()
    }

    fn frame(&mut self, now: Instant) -> Buffer {
        let mut buffer = Buffer::empty(Rect::new(0, 0, 90, 30));
        self.paint(&mut buffer, now, view::draw);
        buffer
    }

    fn paint<T>(&mut self, buffer: &mut Buffer, now: Instant, paint: impl FnOnce(&mut App, &mut Canvas) -> T) -> T {
        let theme = self.app.theme.clone();
        let mut highlighter = Highlighter::new(tokio::sync::mpsc::unbounded_channel().0);
        paint(&mut self.app, &mut Canvas { buffer, theme: &theme, highlighter: &mut highlighter, now })
    }
}

fn title_entry() -> Event {
    let body = EntryBody::Title { text: "a title".to_owned() };
    Event::Entry(Arc::new(Entry::new(EntryId(1), None, 0, body)))
}

fn rules(texts: &[&str]) -> Response {
    let rule = |text: &&str| RuleText { kind: RuleKind::Allow, text: (*text).to_owned(), origin: RuleOrigin::Saved };
    Response::Data(QueryResult::Rules(texts.iter().map(rule).collect()))
}

fn harmless_preview() -> Response {
    Response::Data(QueryResult::RewindPreview(Arc::new(RewindPreview {
        git: Vec::new(),
        moves_git_by_default: false,
        title: Message::default(),
        plan: Default::default(),
        next_request: PromptCostEstimate::default(),
        abandons_steps: false,
        loses_large_cache: false,
    })))
}

#[test]
fn an_echoed_key_leaves_the_screen_as_the_next_frame_has_it() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut echoes = 0;
    for start in ["", "/", "look at @", "!"] {
        let mut screen = TestScreen::during_turn();
        screen.app.composer.set_text(start);
        let now = Instant::now();
        let mut shown = screen.frame(now);
        for _ in 0..150 {
            screen.press(KeyCode::Char(['c', 'o', ' ', '中', '@', '/', 'é'][random.usize(..7)]));
            let area = view::area_to_echo_in(&mut screen.app);
            if let Some(area) = area {
                area.positions().for_each(|position| shown[position].reset());
                screen.paint(&mut shown, now, |app, canvas| app.composer.draw(area, canvas));
                echoes += 1;
            }
            let frame = screen.frame(now);
            assert!(area.is_none() || shown == frame, "after {:?}", screen.app.composer.text());
            shown = frame;
        }
    }
    assert!(echoes > 400, "{echoes}");
}

#[test]
fn no_slash_command_stops_a_turn_unasked() {
    for command in commands::slash_commands() {
        let mut screen = TestScreen::during_turn();
        screen.submit(&format!("/{}", command.name));
        assert!(!screen.is_stopping(), "/{}", command.name);
        assert!(screen.app.composer.is_empty(), "/{}", command.name);
    }
}

#[test]
fn changes_during_a_query_cause_one_more_and_then_nothing_ticks() {
    let mut screen = TestScreen::during_turn();
    screen.submit("/permissions");
    let first = screen.next_request().unwrap();
    assert_eq!(first.command, Command::Get(Query::Rules));
    screen.receive(title_entry());
    screen.receive(Event::ListsChanged);
    screen.wait();
    assert_eq!(screen.next_request(), None);

    screen.reply(&first, rules(&["old"]));
    screen.wait();
    let second = screen.next_request().unwrap();
    assert!(!screen.app.worker.is_awaited(second.id, Instant::now()));
    screen.reply(&second, rules(&["new"]));
    screen.wait();
    assert_eq!(screen.next_request(), None);
    assert_eq!(screen.app.next_timer(Instant::now()), None);
    assert!(screen.text().contains("new"));
}

#[test]
fn the_selection_stays_on_its_item_across_a_refresh() {
    let mut screen = TestScreen::during_turn();
    screen.submit("/permissions");
    let first = screen.next_request().unwrap();
    screen.reply(&first, rules(&["a", "b"]));
    screen.press(KeyCode::Down);
    screen.receive(title_entry());
    screen.wait();
    let second = screen.next_request().unwrap();
    screen.reply(&second, rules(&["z", "a", "b"]));
    screen.press(KeyCode::Char('x'));
    assert!(matches!(screen.next_request().unwrap().command, Command::RemoveRule(rule) if rule.text == "b"));
}

#[test]
fn a_reply_for_a_closed_dialog_does_not_reach_the_next_one() {
    let mut screen = TestScreen::during_turn();
    screen.submit("/permissions");
    let abandoned = screen.next_request().unwrap();
    screen.press(KeyCode::Esc);
    assert!(!screen.is_stopping());
    screen.submit("/permissions");
    let current = screen.next_request().unwrap();
    screen.reply(&current, rules(&["current"]));
    screen.reply(&abandoned, rules(&["outdated"]));
    assert!(screen.text().contains("current"));
}

#[test]
fn a_new_session_asks_first_and_names_the_jobs_that_would_end() {
    let mut screen = TestScreen::during_turn();
    let job = BackgroundJob { number: 1, command: "npm run dev".to_owned(), ..Default::default() };
    screen.receive(Event::Jobs(vec![job]));
    screen.submit("/new");
    let text = screen.text();
    assert!(text.contains("Stop the turn?") && text.contains("npm run dev"), "{text}");
    screen.press(KeyCode::Char('n'));
    assert!(!screen.is_stopping());
    assert_eq!(screen.next_request(), None);

    screen.submit("/new");
    screen.receive(Event::TurnEnded(TurnEnd::Done));
    screen.press(KeyCode::Char('y'));
    assert_eq!(screen.next_request().unwrap().command, Command::NewSession);
}

#[test]
fn a_rewind_is_previewed_again_once_the_turn_has_stopped() {
    let mut screen = TestScreen::during_turn();
    screen.submit("/rewind start");
    let check = screen.next_request().unwrap();
    screen.reply(&check, harmless_preview());
    assert!(!screen.is_stopping());
    screen.press(KeyCode::Char('y'));
    assert!(screen.is_stopping());
    let preview = screen.next_request().unwrap();
    assert!(preview.after_turn && preview.command == check.command);
    screen.receive(Event::TurnEnded(TurnEnd::Interrupted));
    screen.reply(&preview, harmless_preview());
    assert!(matches!(screen.next_request().unwrap().command, Command::Rewind(_)));
}

#[test]
fn a_rewind_that_leads_nowhere_does_not_offer_to_stop_the_turn() {
    let mut screen = TestScreen::during_turn();
    screen.submit("/prev");
    let check = screen.next_request().unwrap();
    screen.reply(&check, Response::Failed("no other branch".into()));
    assert!(screen.app.overlays.is_empty() && screen.text().contains("No other branch"));
}

#[test]
fn a_side_answer_waits_while_the_user_has_a_draft() {
    let mut screen = TestScreen::during_turn();
    screen.submit("/btw why?");
    let question = screen.next_request().unwrap();
    screen.press(KeyCode::Char('a'));
    screen.reply(&question, Response::SideAnswer { question: "why?".to_owned(), answer: "Because.".to_owned() });
    screen.wait();
    assert!(screen.text().contains("ready:") && screen.app.overlays.is_empty());
    screen.press(KeyCode::Backspace);
    screen.wait();
    assert!(screen.text().contains("Because."));
}

#[test]
fn pending_changes_and_side_tasks_are_shown() {
    let mut screen = TestScreen::during_turn();
    screen.receive(Event::Pending(vec!["another model".into()]));
    screen.receive(Event::SideTasks(vec!["dreaming".into()]));
    assert!(screen.text().contains("pending: another model"));
    screen.receive(Event::TurnEnded(TurnEnd::Done));
    assert!(screen.text().contains("dreaming"));
}

#[test]
fn an_entry_in_the_middle_of_a_reply_does_not_split_it() {
    let mut screen = TestScreen::during_turn();
    screen.receive(Event::Text("One sen".to_owned()));
    screen.receive(title_entry());
    screen.receive(Event::Text("tence.".to_owned()));
    assert!(screen.text().contains("One sentence."));
}

#[test]
fn a_screen_that_missed_the_start_of_a_race_asks_for_its_table_and_its_transcripts() {
    let mut screen = TestScreen::during_turn();
    let prompt = "fix it".to_owned();
    let models = vec!["cheap".to_owned()];
    let record =
        RaceRecord { number: 1, kind: RaceKind::Race, prompt: prompt.clone(), check: None, first_branch: 1, models };
    let body = EntryBody::Race(record);
    screen.receive(Event::Entry(Arc::new(Entry::new(EntryId(1), None, 0, body))));
    screen.receive(Event::RaceBranch(1, Box::new(Event::Text("the middle of a reply".to_owned()))));
    let request = screen.next_request().unwrap();
    assert_eq!(request.command, Command::Get(Query::Races));

    let branches = vec![RaceBranch { number: 1, state: BranchState::Checking, ..Default::default() }];
    let race = Race { number: 1, kind: RaceKind::Race, prompt, check: None, branches, proposed: None, kept: None };
    screen.reply(&request, Response::Data(QueryResult::Races(Arc::new(RaceBoard { armed: None, races: vec![race] }))));
    assert!(screen.text().contains("checking"));
    screen.press(KeyCode::F(5));
    screen.press(KeyCode::Enter);
    assert_eq!(screen.next_request().unwrap().command, Command::Get(Query::BranchTranscript { branch: 1 }));
}
