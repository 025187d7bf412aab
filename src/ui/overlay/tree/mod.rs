//! The `/tree` view: walk the session's tree, search it, label it, compare two of its nodes, and rewind to any.

mod layout;
mod race_tags;
mod rows;

use std::collections::HashSet;
use std::sync::Arc;

use crossterm::event::{KeyCode, KeyEvent};
use grep_matcher::Matcher;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use ratatui::layout::{Constraint, Layout, Rect};

use self::layout::{SessionTreeFilter, SessionTreeIndex, SessionTreeLine, ancestors};
use self::race_tags::RaceTags;
use super::compare::CompareView;
use super::selection::ListSelection;
use super::text_input::{TextInput, TextInputEvent};
use super::{KeyHints, Overlay, OverlayAction, ScrollView};
use crate::i18n::{Message, MessageId, id, msg, tr};
use crate::protocol::{
    BranchRequest, Command, EntryId, Label, Query, QueryResult, RaceBoard, RewindPreview, RewindRequest, RewindTarget,
    SiblingSide, StepName, TreeNode, TreeNodeKind, TreeOutline,
};
use crate::ui::commands::tree::{request_revert, request_rewind};
use crate::ui::draw::{Canvas, StyledRow};
use crate::ui::state::UiState;

const MIN_COLUMNS_FOR_SIDE_BY_SIDE: u16 = 110;
const PREVIEW_SCROLL_ROWS: usize = 3;

// The two meanings of Enter are padded to the same width, so that the other hints stay put as the selection moves.
const USER_MESSAGE_HINTS: KeyHints = &browsing_hints(id!("view-hint-edit-and-resend"));
const OTHER_STEP_HINTS: KeyHints = &browsing_hints(id!("view-hint-rewind-to-here"));

const fn browsing_hints(enter: MessageId) -> [(&'static str, MessageId); 12] {
    [
        ("Enter", enter),
        ("s", id!("view-hint-with-a-summary")),
        ("u", id!("view-hint-undo-a-rewind")),
        ("r", id!("revert-hint-revert-step")),
        ("b", id!("race-hint-branch-here")),
        ("Tab", id!("view-hint-turns-or-steps")),
        ("h l", id!("view-hint-fold")),
        ("[ ]", id!("view-hint-branches")),
        ("/", id!("view-hint-search")),
        ("n", id!("view-hint-label")),
        ("m", id!("view-hint-mark-compare")),
        ("J K", id!("view-hint-scroll-preview")),
    ]
}

/// What a rewind would do, or why that cannot be said.
type RewindPreviewResult = Result<Arc<RewindPreview>, Message>;

/// The session's tree, with a preview of what a rewind to the selected node would do.
#[derive(Default)]
pub struct SessionTreeView {
    /// It is `None` until the worker has sent the outline.
    tree: Option<SessionTreeState>,
    /// The step to select first, in place of the current one.
    first_step: Option<EntryId>,
}

impl SessionTreeView {
    pub fn open_at(step: EntryId) -> Box<dyn Overlay> {
        Box::new(Self { first_step: Some(step), ..Self::default() })
    }
}

/// The outline and the user's place in it. A node is named by its index in the outline.
#[derive(Default)]
struct SessionTreeState {
    outline: Arc<TreeOutline>,
    tree_index: SessionTreeIndex,
    lines: Vec<SessionTreeLine>,
    selection: ListSelection,
    shows_all_steps: bool,
    folded: HashSet<usize>,
    /// The node that the user has marked as the first of two to compare.
    marked: Option<usize>,
    input: Option<(TreeInputMode, TextInput)>,
    /// Each node's title in the user's language. The first search fills this in, so that later keys need not.
    searchable_titles: Vec<String>,
    /// The latest preview from the worker, and the target that it is for.
    preview: Option<(RewindTarget, RewindPreviewResult)>,
    preview_cache: Option<PreviewCache>,
    preview_scroll: ScrollView,
    /// The entry that `preview_scroll` belongs to. The pane returns to its top only for another entry.
    previewed_entry: Option<EntryId>,
    race_tags: RaceTags,
}

/// The rows of the preview pane, as they were laid out for one node at one width.
struct PreviewCache {
    node: usize,
    width: u16,
    rows: Vec<StyledRow>,
}

/// What the user is typing.
#[derive(Clone, Copy)]
enum TreeInputMode {
    /// If the search is cancelled or finds nothing, the selection returns to `previous_node`.
    Search {
        previous_node: usize,
    },
    Label,
    /// The message of a branch that is to start in the background, from the selected node.
    Branch,
}

impl Overlay for SessionTreeView {
    fn title(&self, state: &UiState) -> String {
        let Some(tree) = &self.tree else { return tr!("view-tree-title-loading") };
        let filter = if let Some((TreeInputMode::Search { .. }, _)) = tree.input {
            msg!("view-tree-found", count = tree.lines.len())
        } else if tree.shows_all_steps {
            msg!("view-tree-every-step")
        } else {
            msg!("view-tree-by-turn")
        };
        let steps = msg!("common-steps", count = tree.outline.nodes.len());
        let title = tr!("view-tree-title", steps = steps, filter = filter);
        if state.profile.demo { format!("{title}   {}", tr!("view-tree-simulated")) } else { title }
    }

    fn key_hints(&self) -> KeyHints {
        let Some(tree) = &self.tree else { return &[] };
        match tree.input {
            Some((TreeInputMode::Search { .. }, _)) => {
                &[("Enter", id!("view-hint-show-it-in-the-tree")), ("Up Down", id!("view-hint-choose"))]
            }
            Some((TreeInputMode::Label, _)) => &[("Enter", id!("view-hint-save-empty-removes-it"))],
            Some((TreeInputMode::Branch, _)) => &[("Enter", id!("race-hint-start-branch"))],
            None => match tree.selected_node() {
                Some(node) if tree.outline.nodes[node].kind == TreeNodeKind::User => USER_MESSAGE_HINTS,
                Some(_) => OTHER_STEP_HINTS,
                None => &[],
            },
        }
    }

    fn is_full_width(&self) -> bool {
        true
    }

    fn text_input(&mut self) -> Option<&mut TextInput> {
        self.tree.as_mut()?.input.as_mut().map(|(_, input)| input)
    }

    fn queries(&self, _: &UiState) -> Vec<Query> {
        let mut queries = vec![Query::Tree];
        if let Some(target) = self.tree.as_ref().and_then(SessionTreeState::selected_target) {
            queries.push(Query::RewindPreview { to: target });
        }
        queries
    }

    fn on_query_result(&mut self, query: &Query, result: QueryResult) {
        match (&mut self.tree, result) {
            (None, QueryResult::Tree(outline)) => self.tree = Some(SessionTreeState::new(outline, self.first_step)),
            (Some(tree), QueryResult::Tree(outline)) => tree.replace_outline(outline),
            (Some(tree), QueryResult::RewindPreview(preview)) => tree.show_preview(query, Ok(preview)),
            _ => {}
        }
    }

    fn on_query_failed(&mut self, query: &Query, error: &Message) {
        if let Some(tree) = &mut self.tree {
            tree.show_preview(query, Err(error.clone()));
        }
    }

    fn handle_key(&mut self, key: KeyEvent, _: &UiState) -> OverlayAction {
        let Some(tree) = &mut self.tree else { return OverlayAction::KeepOpen };
        match tree.input.take() {
            Some((TreeInputMode::Search { previous_node }, input)) => tree.handle_search_key(previous_node, input, key),
            Some((TreeInputMode::Label, input)) => tree.handle_label_key(input, key),
            Some((TreeInputMode::Branch, input)) => tree.handle_branch_key(input, key),
            None => tree.handle_key(key),
        }
    }

    fn draw(&mut self, area: Rect, state: &UiState, canvas: &mut Canvas) {
        if let Some(tree) = &mut self.tree {
            tree.draw(area, &state.races.board, canvas);
        }
    }
}

impl SessionTreeState {
    fn new(outline: Arc<TreeOutline>, first_step: Option<EntryId>) -> Self {
        let current = outline.nodes.iter().position(|node| Some(node.entry.id) == first_step).or(outline.current);
        let mut tree = Self { tree_index: SessionTreeIndex::new(&outline), outline, ..Self::default() };
        tree.select_node(current);
        tree
    }

    /// Carries the user's place over to a newer outline, in which a node may have another index.
    fn replace_outline(&mut self, outline: Arc<TreeOutline>) {
        let selected = self.selected_node();
        let previous = std::mem::replace(&mut self.outline, outline.clone());
        let new_index = |node: usize| {
            let entry = previous.nodes.get(node)?.entry.id;
            outline.nodes.iter().position(|node| node.entry.id == entry)
        };
        let selected = selected.and_then(new_index);
        self.tree_index = SessionTreeIndex::new(&outline);
        self.folded = self.folded.iter().copied().filter_map(new_index).collect();
        self.marked = self.marked.and_then(new_index);
        self.searchable_titles.clear();
        if let Some((TreeInputMode::Search { previous_node }, input)) = &mut self.input
            && let Some(node) = new_index(*previous_node)
        {
            *previous_node = node;
            let search_text = input.text();
            self.search(&search_text);
            if let Some(row) = self.lines.iter().position(|line| Some(line.node) == selected) {
                self.selection.index = row;
            }
            return;
        }
        // What was being typed is void if its node has gone, as it has when another session is open.
        if selected.is_none() || matches!(self.input, Some((TreeInputMode::Search { .. }, _))) {
            self.input = None;
        }
        self.select_node(selected.or(outline.current));
    }

    fn show_preview(&mut self, query: &Query, result: RewindPreviewResult) {
        if let Query::RewindPreview { to } = query {
            self.preview = Some((to.clone(), result));
            self.preview_cache = None;
        }
    }

    fn selected_node(&self) -> Option<usize> {
        self.lines.get(self.selection.index).map(|line| line.node)
    }

    fn selected_target(&self) -> Option<RewindTarget> {
        self.selected_node().map(|node| RewindTarget::Node(self.outline.nodes[node].entry.id))
    }

    /// Returns `None` until the worker has answered for the selected node.
    fn selected_preview(&self) -> Option<&RewindPreviewResult> {
        let (target, result) = self.preview.as_ref()?;
        (*target == self.selected_target()?).then_some(result)
    }

    /// Unfolds the branches above `node`, lays the tree out again with a line for it, and selects that line.
    fn select_node(&mut self, node: Option<usize>) {
        for ancestor in ancestors(&self.outline, node).skip(1) {
            self.folded.remove(&ancestor);
        }
        let always_shown = [node, self.outline.current, self.marked];
        let filter =
            if self.shows_all_steps { SessionTreeFilter::Steps } else { SessionTreeFilter::Turns(&always_shown) };
        self.lines = self.tree_index.lines(&self.outline, &filter, &self.folded);
        self.selection.index = self.lines.iter().position(|line| Some(line.node) == node).unwrap_or(0);
        self.preview_cache = None;
    }

    /// Lists only the nodes that have all the words, and selects the last of them.
    fn search(&mut self, search_text: &str) {
        let nodes = &self.outline.nodes;
        if self.searchable_titles.is_empty() {
            self.searchable_titles = nodes.iter().map(|node| node.title.localized()).collect();
        }
        let words: Vec<_> = search_text.split_whitespace().filter_map(word_matcher).collect();
        let is_match =
            |node: usize| words.iter().all(|word| has_word(&nodes[node], &self.searchable_titles[node], word));
        self.lines = self.tree_index.lines(&self.outline, &SessionTreeFilter::Matching(&is_match), &self.folded);
        self.selection.index = self.lines.len().saturating_sub(1);
        self.preview_cache = None;
    }

    fn handle_key(&mut self, key: KeyEvent) -> OverlayAction {
        let Some(node) = self.selected_node() else { return OverlayAction::KeepOpen };
        let target = RewindTarget::Node(self.outline.nodes[node].entry.id);
        match key.code {
            KeyCode::Enter => return rewind(RewindRequest::to(target)),
            KeyCode::Char('s') => {
                return rewind(RewindRequest { summarise: true, ..RewindRequest::to(target) });
            }
            KeyCode::Char('u') => return rewind(RewindRequest::to(RewindTarget::Undo)),
            KeyCode::Char('r') => {
                let step = StepName::Entry(self.outline.nodes[node].entry.id);
                return OverlayAction::run(move |app| request_revert(app, step));
            }
            KeyCode::Char('m') => return self.mark_or_compare(node),
            KeyCode::Left | KeyCode::Char('h') => return self.fold_branch(node),
            KeyCode::Right | KeyCode::Char('l') => {
                if self.folded.remove(&node) {
                    self.select_node(Some(node));
                }
            }
            KeyCode::Char('[') => return self.select_sibling_branch(node, SiblingSide::Older),
            KeyCode::Char(']') => return self.select_sibling_branch(node, SiblingSide::Newer),
            KeyCode::Tab => {
                self.shows_all_steps = !self.shows_all_steps;
                self.select_node(Some(node));
            }
            KeyCode::Char('/') => {
                self.search("");
                self.input = Some((
                    TreeInputMode::Search { previous_node: node },
                    TextInput::new(id!("view-prompt-search"), ""),
                ));
            }
            KeyCode::Char('n') => {
                let label = self.outline.nodes[node].label.as_deref().unwrap_or_default();
                self.input = Some((TreeInputMode::Label, TextInput::new(id!("view-prompt-label"), label)));
            }
            KeyCode::Char('b') => {
                self.input = Some((TreeInputMode::Branch, TextInput::new(id!("race-prompt-branch"), "")));
            }
            KeyCode::Char('J') => self.scroll_preview(KeyCode::Down),
            KeyCode::Char('K') => self.scroll_preview(KeyCode::Up),
            _ => {
                self.selection.handle_key(key, self.lines.len());
            }
        }
        OverlayAction::KeepOpen
    }

    /// Folds the branch that the node is on, or the branch around that if it is folded already.
    fn fold_branch(&mut self, node: usize) -> OverlayAction {
        let start = if self.folded.contains(&node) { self.outline.nodes[node].parent } else { Some(node) };
        let Some(fork) = start.and_then(|start| self.tree_index.fork_above(&self.outline, start)) else {
            return OverlayAction::ShowMessage(id!("view-tree-cannot-fold"));
        };
        let branch_start = fork.branches[fork.own_branch];
        self.folded.insert(branch_start);
        self.select_node(Some(branch_start));
        OverlayAction::KeepOpen
    }

    /// Moves to a neighbouring branch of the nearest fork, wrapping round at either end.
    fn select_sibling_branch(&mut self, node: usize, side: SiblingSide) -> OverlayAction {
        let Some(fork) = self.tree_index.fork_above(&self.outline, node) else {
            return OverlayAction::ShowMessage(id!("view-tree-no-fork"));
        };
        let count = fork.branches.len();
        let sibling = match side {
            SiblingSide::Older => (fork.own_branch + count - 1) % count,
            SiblingSide::Newer => (fork.own_branch + 1) % count,
        };
        self.select_node(Some(fork.branches[sibling]));
        OverlayAction::KeepOpen
    }

    fn scroll_preview(&mut self, arrow: KeyCode) {
        for _ in 0..PREVIEW_SCROLL_ROWS {
            self.preview_scroll.handle_key(arrow.into());
        }
    }

    fn mark_or_compare(&mut self, node: usize) -> OverlayAction {
        match self.marked.take() {
            None => {
                self.marked = Some(node);
                OverlayAction::ShowMessage(id!("view-tree-marked-notice"))
            }
            Some(marked) if marked == node => OverlayAction::KeepOpen,
            Some(marked) => {
                let nodes = &self.outline.nodes;
                OverlayAction::Open(CompareView::open(nodes[marked].entry.id, nodes[node].entry.id))
            }
        }
    }

    fn handle_search_key(&mut self, previous_node: usize, mut input: TextInput, key: KeyEvent) -> OverlayAction {
        match input.handle_key(key) {
            TextInputEvent::Submitted => self.select_node(self.selected_node().or(Some(previous_node))),
            TextInputEvent::Cancelled => self.select_node(Some(previous_node)),
            TextInputEvent::Edited => {
                self.search(&input.text());
                self.input = Some((TreeInputMode::Search { previous_node }, input));
            }
            TextInputEvent::Navigated => {
                self.selection.handle_key(key, self.lines.len());
                self.input = Some((TreeInputMode::Search { previous_node }, input));
            }
        }
        OverlayAction::KeepOpen
    }

    fn handle_label_key(&mut self, mut input: TextInput, key: KeyEvent) -> OverlayAction {
        match input.handle_key(key) {
            TextInputEvent::Submitted => return self.label_selected_node(input.text()),
            TextInputEvent::Cancelled => {}
            TextInputEvent::Edited | TextInputEvent::Navigated => self.input = Some((TreeInputMode::Label, input)),
        }
        OverlayAction::KeepOpen
    }

    /// With no text, a branch from a message of the user's sends that message again.
    fn handle_branch_key(&mut self, mut input: TextInput, key: KeyEvent) -> OverlayAction {
        let is_on_message =
            self.selected_node().is_some_and(|node| self.outline.nodes[node].kind == TreeNodeKind::User);
        match input.handle_key(key) {
            TextInputEvent::Submitted if is_on_message || !input.text().is_empty() => {
                let text = input.text();
                let request = BranchRequest { from: self.selected_target(), text: text.clone(), ..Default::default() };
                return OverlayAction::close_and_run(move |app| {
                    app.send_or_return_to_draft(Command::StartBranch(request), text);
                });
            }
            TextInputEvent::Submitted | TextInputEvent::Cancelled => {}
            TextInputEvent::Edited | TextInputEvent::Navigated => self.input = Some((TreeInputMode::Branch, input)),
        }
        OverlayAction::KeepOpen
    }

    /// An empty text removes the label.
    fn label_selected_node(&self, text: String) -> OverlayAction {
        let Some(node) = self.selected_node() else { return OverlayAction::KeepOpen };
        OverlayAction::Send(Command::SetLabel(Label { entry: self.outline.nodes[node].entry.id, text }))
    }

    fn draw(&mut self, area: Rect, races: &Arc<RaceBoard>, canvas: &mut Canvas) {
        self.race_tags.update(&self.outline, races);
        if self.lines.is_empty() {
            return self.draw_list(area, races, canvas);
        }
        let theme = canvas.theme;
        let is_side_by_side = area.width >= MIN_COLUMNS_FOR_SIDE_BY_SIDE;
        let [list_area, rule_area, preview_area] = if is_side_by_side {
            Layout::horizontal([Constraint::Fill(5), Constraint::Length(1), Constraint::Fill(4)]).spacing(1).areas(area)
        } else {
            let list_height = (self.lines.len() + 1).clamp(2, usize::from(area.height / 2).max(2));
            Layout::vertical([Constraint::Length(list_height as u16), Constraint::Length(1), Constraint::Fill(1)])
                .areas(area)
        };
        self.draw_list(list_area, races, canvas);
        let rule = if is_side_by_side { theme.glyphs.vertical } else { theme.glyphs.horizontal };
        canvas.draw_rule(rule_area, rule, theme.rule);
        self.draw_preview(preview_area, canvas);
    }

    fn draw_list(&mut self, area: Rect, races: &RaceBoard, canvas: &mut Canvas) {
        let theme = canvas.theme;
        let [header_area, list_area] = Layout::vertical([Constraint::Length(1), Constraint::Fill(1)]).areas(area);
        let columns = usize::from(list_area.width);
        canvas.draw_row(header_area, &rows::header_row(columns, theme));
        let row = |index: usize| {
            let line = &self.lines[index];
            let entry = self.outline.nodes[line.node].entry.id;
            let flags = rows::TreeLineFlags {
                on_current_branch: self.tree_index.on_current_branch[line.node],
                marked: self.marked == Some(line.node),
                hides_steps: !self.shows_all_steps,
                begins_branch: self.race_tags.first_nodes.get(&entry).and_then(|number| races.branch(*number)),
                ends_branch: self.race_tags.last_nodes.get(&entry).and_then(|number| races.branch(*number)),
            };
            rows::node_row(&self.outline, line, flags, columns, theme)
        };
        let empty_message = if self.input.is_some() { id!("view-tree-no-matches") } else { id!("view-tree-empty") };
        self.selection.draw(list_area, self.lines.len(), Some(empty_message), canvas, row);
    }

    fn draw_preview(&mut self, area: Rect, canvas: &mut Canvas) {
        let Some(line) = self.lines.get(self.selection.index) else { return };
        let is_cached =
            self.preview_cache.as_ref().is_some_and(|cache| cache.node == line.node && cache.width == area.width);
        if !is_cached {
            let rows =
                rows::preview_rows(&self.outline, line, self.selected_preview(), area.width.into(), canvas.theme);
            self.preview_cache = Some(PreviewCache { node: line.node, width: area.width, rows });
        }
        let entry = self.outline.nodes[line.node].entry.id;
        if self.previewed_entry.replace(entry) != Some(entry) {
            self.preview_scroll = ScrollView::default();
        }
        if let Some(cache) = &self.preview_cache {
            self.preview_scroll.draw(area, &cache.rows, canvas);
        }
    }
}

fn rewind(request: RewindRequest) -> OverlayAction {
    OverlayAction::run(|app| request_rewind(app, request))
}

fn word_matcher(word: &str) -> Option<RegexMatcher> {
    RegexMatcherBuilder::new().case_insensitive(true).fixed_strings(true).build(word).ok()
}

/// Looks for a word in the node's title, label and text, and in the paths of the files that it changed.
fn has_word(node: &TreeNode, title: &str, word: &RegexMatcher) -> bool {
    let is_in = |bytes: &[u8]| word.is_match(bytes).unwrap_or(false);
    let texts = [title, node.label.as_deref().unwrap_or_default(), node.entry.body().text()];
    texts.iter().any(|text| is_in(text.as_bytes()))
        || node.files.iter().any(|path| is_in(path.as_os_str().as_encoded_bytes()))
}
