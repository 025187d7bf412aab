//! The side panel: cost, cache, context, agents, the plan, background jobs and the tool log.

use std::time::{Duration, Instant};

use ratatui::style::Style;
use ratatui::text::Span;

use super::chat::todo_row;
use super::commands;
use super::draw::{StyledRow, Theme, label, span};
use super::state::UiState;
use super::{race, status};
use crate::i18n::{MessageId, id, tr};
use crate::protocol::{ModelProfile, Money, SubagentStatus, TodoStatus, UsageTotal};
use crate::sorting::CompactSort;
use crate::text::format::{self, compact_count};
use crate::text::one_line;

const MAX_TODO_ROWS: usize = 6;
const MAX_JOB_ROWS: usize = 3;
const MIN_AGENTS_SHOWN: usize = 3;
/// The rows that the list of subagents leaves for the other sections.
const NON_AGENT_ROWS: usize = 24;
/// A cost or a context size is highlighted from this share of its limit on.
const WARNING_PERCENT: u64 = 80;

pub fn rows(state: &UiState, columns: usize, height: usize, now: Instant, theme: &Theme) -> Vec<StyledRow> {
    let panel = SidePanel { state, columns, now, theme };
    let mut rows = Vec::new();
    for section in [
        panel.cost_section(),
        panel.context_section(),
        race::rows::panel_section(&state.races, columns, theme),
        panel.agents_section(height.saturating_sub(NON_AGENT_ROWS)),
        panel.plan_section(),
        panel.jobs_section(),
    ] {
        if !section.is_empty() {
            rows.extend(section);
            rows.push(StyledRow::default());
        }
    }
    rows.extend(panel.tools_section(height.saturating_sub(rows.len() + 1).max(1)));
    rows
}

/// The cost as text. An estimate is marked with `~`, and an unknown price is never shown as zero.
pub fn cost_label(total: &UsageTotal, profile: &ModelProfile) -> String {
    total.cost_text().unwrap_or_else(|| match profile.price {
        Some(price) if !total.unpriced => Money { pico: 0, currency: price.currency }.to_string(),
        None if profile.plan && !total.unpriced => label(id!("cost-on-plan")).to_owned(),
        _ => label(id!("ui-panel-price-unknown")).to_owned(),
    })
}

/// The prompt and the output together, which is what a plan shows in place of a cost.
pub fn token_total(total: &UsageTotal) -> String {
    tr!("cost-tokens", tokens = compact_count(total.usage.prompt().saturating_add(total.usage.output)))
}

pub fn main_agent_status(state: &UiState, theme: &Theme) -> Span<'static> {
    match status::activity_label(state) {
        Some(activity) => span(activity, if state.is_waiting_for_user() { theme.warning } else { theme.running }),
        None => span(label(id!("ui-activity-idle")), theme.muted),
    }
}

pub fn context_percent(state: &UiState) -> u64 {
    state.meter.context.total().saturating_mul(100) / state.profile.context_window.max(1)
}

/// What every section needs to lay itself out for one frame.
struct SidePanel<'a> {
    state: &'a UiState,
    columns: usize,
    now: Instant,
    theme: &'a Theme,
}

/// A label, a number of tokens, and the label's style.
type LabelledTokenCount = (MessageId, u64, Style);

impl SidePanel<'_> {
    fn cost_section(&self) -> Vec<StyledRow> {
        let UiState { meter, profile, .. } = self.state;
        let theme = self.theme;

        let mut title = vec![self.heading(id!("ui-panel-cost"))];
        if profile.demo {
            title.push(span(format!(" {}", label(id!("ui-panel-simulated"))), theme.warning));
        }
        let mut rows =
            vec![self.left_right(title, self.cost_with_cap(&meter.session, profile.caps.session, theme.title))];

        let turn = if profile.price.is_some() || !meter.turn.cost.is_empty() {
            self.labelled_cost(id!("ui-panel-turn"), &meter.turn, profile.caps.turn)
        } else if profile.plan {
            self.labelled_value(id!("ui-panel-turn"), token_total(&meter.turn)).into()
        } else {
            vec![self.caption(id!("ui-panel-set-price")), span("model.price", theme.key)]
        };
        let speed = meter.tokens_per_second.map(|speed| tr!("ui-panel-speed", tokens = speed)).unwrap_or_default();
        rows.push(self.left_right(turn, [span(speed, theme.muted)]));
        if let Some(day) = &meter.day {
            rows.push(StyledRow::from_spans(self.labelled_cost(id!("ui-panel-today"), day, profile.caps.day)));
        }

        let usage = meter.session.usage;
        rows.push(self.token_counts_row([
            (id!("ui-panel-tokens-in"), usage.input, theme.muted),
            (id!("ui-panel-tokens-cached"), usage.cache_read, theme.muted),
            (id!("ui-panel-tokens-out"), usage.output, theme.muted),
        ]));
        rows.push(self.left_right(
            self.labelled_value(id!("ui-panel-tokens-written"), compact_count(usage.cache_write)),
            self.labelled_value(id!("ui-panel-tokens-reasoning"), compact_count(usage.reasoning)),
        ));

        rows.push(self.cache_hits_row());
        if meter.cold_at.is_some() || meter.first_token_ms.is_some() {
            rows.push(self.timing_row());
        }
        if let Some(miss) = meter.last_miss {
            let loss = match miss.cost {
                Some(cost) => cost.to_string(),
                None => compact_count(miss.tokens),
            };
            let cause = [self.caption(id!("ui-panel-last-miss")), span(label(miss.cause.label()), theme.warning)];
            rows.push(self.left_right(cause, [Span::raw(loss)]));
        }
        rows
    }

    fn labelled_cost(&self, name: MessageId, total: &UsageTotal, cap: Option<Money>) -> Vec<Span<'static>> {
        let mut spans = vec![self.caption(name)];
        spans.extend(self.cost_with_cap(total, cap, Style::new()));
        spans
    }

    /// A cost, followed by its cap if there is one.
    fn cost_with_cap(&self, total: &UsageTotal, cap: Option<Money>, style: Style) -> Vec<Span<'static>> {
        let cost = cost_label(total, &self.state.profile);
        let Some(cap) = cap else { return vec![span(cost, style)] };
        let threshold = cap.pico / 100 * WARNING_PERCENT;
        let is_near_cap = total.cost.iter().any(|spent| spent.currency == cap.currency && spent.pico >= threshold);
        let style = if is_near_cap { style.patch(self.theme.warning) } else { style };
        vec![span(cost, style), self.limit(&cap.to_string())]
    }

    /// The session's cache hit rate, a bar for each of the latest requests, and the money that the cache saved.
    fn cache_hits_row(&self) -> StyledRow {
        let meter = &self.state.meter;
        let savings: Vec<_> = meter.session.saved.iter().filter(|money| money.pico > 0).map(Money::to_string).collect();
        let mut right = StyledRow::default();
        if !savings.is_empty() {
            right.spans.extend(self.labelled_value(id!("ui-panel-saved"), savings.join(" + ")));
        }
        let rate = match meter.session.usage.hit_percent() {
            Some(percent) => format!("{percent}% "),
            None => "- ".to_owned(),
        };
        let mut left = StyledRow::from_spans(self.labelled_value(id!("ui-panel-cache"), rate));
        let room = self.columns.saturating_sub(left.width() + right.width() + 1);
        let levels = &self.theme.glyphs.bar_levels;
        for &percent in &meter.hit_history[meter.hit_history.len().saturating_sub(room)..] {
            let style = if percent < 50 { self.theme.warning } else { self.theme.ok };
            left.spans.push(span(levels[usize::from(percent) * levels.len() / 101], style));
        }
        self.left_right(left.spans, right.spans)
    }

    /// When the prompt cache expires, and how long the latest request took to its first token.
    fn timing_row(&self) -> StyledRow {
        let meter = &self.state.meter;
        let mut left = StyledRow::default();
        if let Some(cold_at) = meter.cold_at {
            left.spans.extend(self.cache_expiry(cold_at));
        }
        let mut right = StyledRow::default();
        if let Some(ms) = meter.first_token_ms {
            let wait = format::duration(Duration::from_millis(ms));
            right.spans.extend(self.labelled_value(id!("ui-panel-first-token"), wait));
            if left.width() + right.width() + 2 >= self.columns {
                right.spans[0] = self.caption(id!("ui-panel-first-token-short"));
            }
        }
        self.left_right(left.spans, right.spans)
    }

    fn cache_expiry(&self, cold_at: i64) -> [Span<'static>; 2] {
        match self.state.cache_time_left() {
            None => [self.caption(id!("ui-panel-likely")), span(label(id!("ui-panel-cold")), self.theme.warning)],
            Some(left) if self.state.turn.is_some() => {
                let countdown = format!("{}:{:02}", left.as_secs() / 60, left.as_secs() % 60);
                self.labelled_value(id!("ui-panel-cold-in"), countdown)
            }
            // At idle nothing is redrawn, so a countdown would stand still. The time of day stays true.
            Some(_) => self.labelled_value(id!("ui-panel-warm-until"), format::time_of_day(cold_at)),
        }
    }

    fn context_section(&self) -> Vec<StyledRow> {
        let theme = self.theme;
        let size = self.state.meter.context;
        let percent = context_percent(self.state);
        let used = [
            Span::raw(compact_count(size.total())),
            self.limit(&compact_count(self.state.profile.context_window)),
            span(format!("  {percent}%"), if percent >= WARNING_PERCENT { theme.error } else { theme.title }),
        ];
        let parts = [
            (id!("ui-panel-context-system"), size.system, theme.context_system),
            (id!("ui-panel-context-chat"), size.chat, theme.context_chat),
            (id!("ui-panel-context-tools"), size.results, theme.context_results),
        ];
        vec![
            self.left_right([self.heading(id!("ui-panel-context"))], used),
            self.context_bar(parts),
            self.token_counts_row(parts),
        ]
    }

    /// The context window as a bar: a colour for each part, and a mark where compaction begins.
    fn context_bar(&self, parts: [LabelledTokenCount; 3]) -> StyledRow {
        let theme = self.theme;
        let columns = self.columns as u64;
        let window = self.state.profile.context_window.max(1);
        let full_scale = window.max(self.state.meter.context.total());
        let mut bar = StyledRow::default();
        let mut tokens_so_far = 0u64;
        for (_, tokens, style) in parts {
            tokens_so_far = tokens_so_far.saturating_add(tokens);
            let end = tokens_so_far.saturating_mul(columns).div_ceil(full_scale).min(columns) as usize;
            bar.spans.push(span(theme.glyphs.full.repeat(end - bar.width()), style));
        }
        let mark = (self.state.profile.compaction_threshold.saturating_mul(columns) / window) as usize;
        if (bar.width()..self.columns).contains(&mark) {
            bar.spans.push(span(theme.glyphs.empty.repeat(mark - bar.width()), theme.rule));
            bar.spans.push(span(theme.glyphs.vertical, theme.warning));
        }
        bar.spans.push(span(theme.glyphs.empty.repeat(self.columns - bar.width()), theme.rule));
        bar
    }

    /// The main agent and the subagents.
    /// A finished subagent stays until the next turn, or until its changes are reviewed.
    fn agents_section(&self, max_rows: usize) -> Vec<StyledRow> {
        let state = self.state;
        let theme = self.theme;
        let key = if state.subagents.is_empty() { "" } else { commands::subagents::AGENTS.key_label() };
        let main_agent = [Span::raw(format!("{}  ", label(id!("label-main-agent")))), main_agent_status(state, theme)];
        let session = &state.meter.session;
        let cost = if session.cost.is_empty() { String::new() } else { cost_label(session, &state.profile) };
        let mut rows = vec![
            self.left_right([self.heading(id!("ui-panel-agents"))], [span(key, theme.muted)]),
            self.left_right(main_agent, [span(cost, theme.muted)]),
        ];

        let mut lines = state.subagents.tree_lines();
        lines.retain(|line| {
            let record = &line.agent.record;
            record.number >= state.subagents.first_of_turn || record.state.is_live() || record.open_proposal().is_some()
        });
        // Each takes two rows. If there is no room for all, the running ones are kept first, and then the queued ones.
        let mut shown: Vec<_> = lines.iter().map(|line| &line.agent.record).collect();
        shown.compact_sort_by_key(|record| (record.state != SubagentStatus::Running, !record.state.is_live()));
        shown.truncate((max_rows / 2).max(MIN_AGENTS_SHOWN));
        for line in &lines {
            if !shown.iter().any(|record| record.number == line.agent.record.number) {
                continue;
            }
            let indent = format!("{} ", theme.glyphs.vertical).repeat(line.depth + 1) + "  ";
            let status = [span(indent, theme.rule), line.agent.status_label(state, theme)];
            let figures = span(line.agent.time_and_context(self.now).join("  "), theme.muted);
            rows.push(self.left_right(line.title(theme).spans, [span(line.cost_label(), theme.muted)]));
            rows.push(self.left_right(status, [figures]));
        }
        let hidden = lines.len() - shown.len();
        if hidden > 0 {
            rows.push(StyledRow::text(tr!("ui-panel-more-agents", count = hidden), theme.muted));
        }
        rows
    }

    /// The to-do items around the first one that is not done. There are no rows once all are done.
    fn plan_section(&self) -> Vec<StyledRow> {
        let todos = &self.state.todos;
        let Some(current) = todos.iter().position(|todo| todo.status != TodoStatus::Done) else { return Vec::new() };
        let done = todos.iter().filter(|todo| todo.status == TodoStatus::Done).count();
        let progress = span(tr!("ui-panel-plan-progress", done = done, total = todos.len()), self.theme.muted);
        let mut rows = vec![self.left_right([self.heading(id!("ui-panel-plan"))], [progress])];
        let first_shown = current.saturating_sub(1).min(todos.len().saturating_sub(MAX_TODO_ROWS));
        for todo in todos.iter().skip(first_shown).take(MAX_TODO_ROWS) {
            rows.push(todo_row(todo, self.theme).truncated(self.columns));
        }
        rows
    }

    fn jobs_section(&self) -> Vec<StyledRow> {
        let mut rows = Vec::new();
        for job in self.state.running_jobs().take(MAX_JOB_ROWS) {
            let number = span(format!("{:<5}", job.number), self.theme.running);
            rows.push(self.left_right([number, Span::raw(one_line(&job.command))], []));
        }
        if !rows.is_empty() {
            rows.insert(0, self.left_right([self.heading(id!("ui-panel-jobs"))], [span("/jobs", self.theme.muted)]));
        }
        rows
    }

    fn tools_section(&self, max_calls: usize) -> Vec<StyledRow> {
        let chat = &self.state.chat;
        let theme = self.theme;
        let heading = self.heading(id!("ui-panel-tools"));
        let count = chat.tool_count();
        if count == 0 {
            return vec![
                StyledRow::from_spans([heading]),
                StyledRow::text(label(id!("ui-panel-no-calls")), theme.muted),
            ];
        }
        let summary = format!("{}  {}", tr!("common-calls", count = count), commands::activity::TOOLS.key_label());
        let mut rows = vec![self.left_right([heading], [span(summary, theme.muted)])];
        let latest_calls = (count.saturating_sub(max_calls)..count).filter_map(|number| chat.tool(number));
        rows.extend(latest_calls.map(|call| call.log_row(self.now, self.columns, theme)));
        rows
    }

    fn left_right(
        &self,
        left: impl IntoIterator<Item = Span<'static>>,
        right: impl IntoIterator<Item = Span<'static>>,
    ) -> StyledRow {
        StyledRow::left_right(left, right, self.columns)
    }

    fn heading(&self, name: MessageId) -> Span<'static> {
        span(label(name), self.theme.heading)
    }

    /// The muted label before a value, with the space between them.
    fn caption(&self, name: MessageId) -> Span<'static> {
        span([label(name), " "].concat(), self.theme.muted)
    }

    /// The limit that follows a value, as in "3k of 128k".
    fn limit(&self, limit: &str) -> Span<'static> {
        span(format!(" {}", tr!("ui-panel-of-limit", limit = limit)), self.theme.muted)
    }

    fn labelled_value(&self, name: MessageId, value: String) -> [Span<'static>; 2] {
        [self.caption(name), Span::raw(value)]
    }

    /// Three token counts, with equal gaps between them.
    fn token_counts_row(&self, counts: [LabelledTokenCount; 3]) -> StyledRow {
        let [mut left, middle, right] = counts.map(|(name, tokens, style)| {
            StyledRow::from_spans([self.caption(name).style(style), Span::raw(compact_count(tokens))])
        });
        let spare = self.columns.saturating_sub(left.width() + middle.width() + right.width());
        left.spans.push(Span::raw(" ".repeat((spare / 2).max(1))));
        left.spans.extend(middle.spans);
        self.left_right(left.spans, right.spans)
    }
}
