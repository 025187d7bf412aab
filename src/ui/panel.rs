//! The side panel: cost, cache, context, agents, the plan, jobs and the tool log.

use std::time::{Duration, Instant};

use ratatui::style::Style;
use ratatui::text::Span;

use super::actions::Action;
use super::chat::todo_row;
use super::draw::{Row, Theme, span};
use super::state::State;
use super::status;
use super::team::{Line, Member};
use crate::protocol::{AgentState, Money, Profile, Tally, TodoStatus};
use crate::text::format::{self, count};
use crate::text::language::{phrase, plural, tr};
use crate::text::one_line;

const TODO_ROWS: usize = 6;
const LEAST_AGENTS: usize = 3;
const ROWS_BESIDE_AGENTS: usize = 24;
const JOB_ROWS: usize = 3;
const TIGHT_PERCENT: u64 = 80;

pub fn rows(state: &State, columns: usize, height: usize, now: Instant, theme: &Theme) -> Vec<Row> {
    let panel = Panel { state, columns, now, theme };
    let mut rows = Vec::new();
    for section in [
        panel.cost(),
        panel.context(),
        panel.agents(height.saturating_sub(ROWS_BESIDE_AGENTS)),
        panel.plan(),
        panel.jobs(),
    ] {
        if !section.is_empty() {
            rows.extend(section.into_iter().chain([Row::default()]));
        }
    }
    rows.extend(panel.tools(height.saturating_sub(rows.len() + 1).max(1)));
    rows
}

/// An estimate is marked with `~`, and an unknown price is never shown as zero.
pub fn cost(tally: &Tally, profile: &Profile) -> String {
    tally.cost_text().unwrap_or_else(|| match profile.price {
        Some(price) if !tally.unpriced => Money { pico: 0, currency: price.currency }.to_string(),
        _ => tr("price unknown").to_owned(),
    })
}

pub fn main_standing(state: &State, theme: &Theme) -> Span<'static> {
    match status::doing(state) {
        Some(doing) => span(doing, if state.approvals.is_empty() { theme.running } else { theme.warning }),
        None => span(tr("idle"), theme.muted),
    }
}

pub fn context_percent(state: &State) -> u64 {
    state.meter.context.total().saturating_mul(100) / state.profile.context_window.max(1)
}

struct Panel<'a> {
    state: &'a State,
    columns: usize,
    now: Instant,
    theme: &'a Theme,
}

impl Panel<'_> {
    fn cost(&self) -> Vec<Row> {
        let (State { meter, profile, .. }, theme) = (self.state, self.theme);
        let usage = meter.session.usage;
        let title =
            [span(tr("Cost"), theme.heading), span(if profile.demo { tr(" simulated") } else { "" }, theme.warning)];
        let speed = meter.tokens_per_second.map(|speed| phrase!("{speed} tok/s")).unwrap_or_default();
        let turn = match profile.price.is_some() || !meter.turn.cost.is_empty() {
            true => [vec![span(tr("turn "), theme.muted)], self.capped(&meter.turn, profile.caps.turn, Style::new())]
                .concat(),
            false => vec![span(tr("set "), theme.muted), span("model.price", theme.key)],
        };
        let mut rows = vec![self.spread(title, self.capped(&meter.session, profile.caps.session, theme.title))];
        rows.push(self.spread(turn, [span(speed, theme.muted)]));
        let today = |day| {
            Row::of([vec![span(tr("today "), theme.muted)], self.capped(day, profile.caps.day, Style::new())].concat())
        };
        rows.extend(meter.day.as_ref().map(today));
        rows.push(self.figures([
            (tr("in "), usage.input, theme.muted),
            (tr("cached "), usage.cache_read, theme.muted),
            (tr("out "), usage.output, theme.muted),
        ]));
        rows.push(self.spread(
            self.figure(tr("written "), count(usage.cache_write)),
            self.figure(tr("thinking "), count(usage.reasoning)),
        ));
        rows.extend(self.cache());
        rows
    }

    /// An amount, and the cap on it if there is one.
    fn capped(&self, tally: &Tally, cap: Option<Money>, style: Style) -> Vec<Span<'static>> {
        let is_near = |cap: Money| {
            tally.cost.iter().any(|it| it.currency == cap.currency && it.pico >= cap.pico / 100 * TIGHT_PERCENT)
        };
        let style = if cap.is_some_and(is_near) { style.patch(self.theme.warning) } else { style };
        std::iter::once(span(cost(tally, &self.state.profile), style))
            .chain(cap.map(|cap| span(phrase!(" of {cap}"), self.theme.muted)))
            .collect()
    }

    fn cache(&self) -> Vec<Row> {
        let (meter, theme) = (&self.state.meter, self.theme);
        let saved: Vec<_> = meter.session.saved.iter().filter(|money| money.pico > 0).map(Money::to_string).collect();
        let saved =
            if saved.is_empty() { Row::default() } else { Row::of(self.figure(tr("saved "), saved.join(" + "))) };
        let rate = meter.session.usage.hit_percent().map_or("- ".to_owned(), |hits| format!("{hits}% "));
        let mut cache = Row::of(self.figure(tr("cache "), rate));
        let room = self.columns.saturating_sub(cache.width() + saved.width() + 1);
        let levels = &theme.glyphs.levels;
        cache.spans.extend(meter.hit_history.iter().skip(meter.hit_history.len().saturating_sub(room)).map(|hits| {
            span(levels[usize::from(*hits) * levels.len() / 101], if *hits < 50 { theme.warning } else { theme.ok })
        }));
        let mut rows = vec![self.spread(cache.spans, saved.spans)];

        // At idle nothing is redrawn, so a countdown would stand still; the time of day stays true.
        let warmth = meter.cold_at.map(|cold_at| match self.state.warm_for() {
            None => [span(tr("likely "), theme.muted), span(tr("cold"), theme.warning)],
            Some(left) if self.state.turn.is_some() => {
                self.figure(tr("cold in "), format!("{}:{:02}", left.as_secs() / 60, left.as_secs() % 60))
            }
            Some(_) => self.figure(tr("warm until "), format::clock(cold_at)),
        });
        let first =
            meter.first_token_ms.map(|ms| self.figure(tr("first token "), format::duration(Duration::from_millis(ms))));
        if warmth.is_some() || first.is_some() {
            let fits = |first: &[Span<'static>; 2]| {
                Row::of(warmth.iter().flatten().chain(first).cloned()).width() + 2 < self.columns
            };
            let first = first
                .map(|first| if fits(&first) { first } else { [span(tr("first "), theme.muted), first[1].clone()] });
            rows.push(self.spread(warmth.clone().into_iter().flatten(), first.into_iter().flatten()));
        }
        rows.extend(meter.last_miss.map(|miss| {
            let lost = miss.cost.map_or_else(|| count(miss.tokens), |cost| cost.to_string());
            self.spread(
                [span(tr("last miss "), theme.muted), span(tr(miss.cause.name()), theme.warning)],
                [Span::raw(lost)],
            )
        }));
        rows
    }

    fn context(&self) -> Vec<Row> {
        let (size, window, theme) = (self.state.meter.context, self.state.profile.context_window, self.theme);
        let percent = context_percent(self.state);
        let share = span(format!("  {percent}%"), if percent >= TIGHT_PERCENT { theme.error } else { theme.title });
        let kinds = [
            (tr("system "), size.system, theme.context_system),
            (tr("chat "), size.chat, theme.context_chat),
            (tr("tools "), size.results, theme.context_results),
        ];

        let (mut bar, mut tokens) = (Row::default(), 0u64);
        for (_, part, style) in kinds {
            tokens = tokens.saturating_add(part);
            let end = tokens
                .saturating_mul(self.columns as u64)
                .div_ceil(window.max(size.total()).max(1))
                .min(self.columns as u64);
            bar.spans.push(span(theme.glyphs.full.repeat(end as usize - bar.width()), style));
        }
        let mark = (self.state.profile.summary_at.saturating_mul(self.columns as u64) / window.max(1)) as usize;
        if (bar.width()..self.columns).contains(&mark) {
            bar.spans.extend([
                span(theme.glyphs.empty.repeat(mark - bar.width()), theme.rule),
                span(theme.glyphs.vertical, theme.warning),
            ]);
        }
        bar.spans.push(span(theme.glyphs.empty.repeat(self.columns - bar.width()), theme.rule));
        let used = [Span::raw(count(size.total())), span(phrase!(" of {}", count(window)), theme.muted), share];
        vec![self.spread([span(tr("Context"), theme.heading)], used), bar, self.figures(kinds)]
    }

    /// Those at work come first if there is no room for all. A finished one stays until the next turn.
    fn agents(&self, room: usize) -> Vec<Row> {
        let (state, theme) = (self.state, self.theme);
        let spent = if state.meter.session.cost.is_empty() {
            String::new()
        } else {
            cost(&state.meter.session, &state.profile)
        };
        let mut rows = vec![
            self.spread(
                [span(tr("Agents"), theme.heading)],
                (!state.team.is_empty()).then(|| span(Action::Agents.key(), theme.muted)),
            ),
            self.spread([Span::raw(tr("main  ")), main_standing(state, theme)], [span(spent, theme.muted)]),
        ];
        let mut lines = state.team.lines();
        lines.retain(|Line { member: Member { record, .. }, .. }| {
            record.number >= state.team.first_of_turn || record.state.is_live() || record.open_proposal().is_some()
        });
        let mut ranked: Vec<_> = lines.iter().map(|line| &line.member.record).collect();
        ranked.sort_by_key(|record| (record.state != AgentState::Running, !record.state.is_live()));
        let left_out = ranked.split_off(ranked.len().min((room / 2).max(LEAST_AGENTS)));
        for line in lines.iter().filter(|line| ranked.iter().any(|it| it.number == line.member.record.number)) {
            let stem = span(format!("{}  ", format!("{} ", theme.glyphs.vertical).repeat(line.depth + 1)), theme.rule);
            let figures = span(line.member.figures(self.now).join("  "), theme.muted);
            rows.push(self.spread(line.title(theme).spans, [span(line.cost(), theme.muted)]));
            rows.push(self.spread([stem, line.member.standing(state, theme)], [figures]));
        }
        rows.extend((!left_out.is_empty()).then(|| Row::text(phrase!("and {} more", left_out.len()), theme.muted)));
        rows
    }

    fn plan(&self) -> Vec<Row> {
        let todos = &self.state.todos;
        let Some(current) = todos.iter().position(|todo| todo.status != TodoStatus::Done) else { return Vec::new() };
        let done = todos.iter().filter(|todo| todo.status == TodoStatus::Done).count();
        let title = self.spread(
            [span(tr("Plan"), self.theme.heading)],
            [span(phrase!("{done} of {}", todos.len()), self.theme.muted)],
        );
        let shown =
            todos.iter().skip(current.saturating_sub(1).min(todos.len().saturating_sub(TODO_ROWS))).take(TODO_ROWS);
        std::iter::once(title).chain(shown.map(|todo| todo_row(todo, self.theme).truncated(self.columns))).collect()
    }

    fn jobs(&self) -> Vec<Row> {
        let theme = self.theme;
        let running = self.state.running_jobs().take(JOB_ROWS);
        let rows: Vec<_> = running
            .map(|job| {
                self.spread([span(format!("{:<5}", job.number), theme.running), Span::raw(one_line(&job.command))], [])
            })
            .collect();
        let title =
            (!rows.is_empty()).then(|| self.spread([span(tr("Jobs"), theme.heading)], [span("/jobs", theme.muted)]));
        title.into_iter().chain(rows).collect()
    }

    fn tools(&self, most: usize) -> Vec<Row> {
        let (chat, theme) = (&self.state.chat, self.theme);
        if chat.tool_count() == 0 {
            return vec![Row::text(tr("Tools"), theme.heading), Row::text(tr("no calls yet"), theme.muted)];
        }
        let title = self.spread(
            [span(tr("Tools"), theme.heading)],
            [span(format!("{}  {}", plural(chat.tool_count(), "call"), Action::ToolLog.key()), theme.muted)],
        );
        let latest = (chat.tool_count().saturating_sub(most)..chat.tool_count()).filter_map(|number| chat.tool(number));
        std::iter::once(title).chain(latest.map(|run| run.log_row(self.now, self.columns, theme))).collect()
    }

    fn spread(
        &self,
        left: impl IntoIterator<Item = Span<'static>>,
        right: impl IntoIterator<Item = Span<'static>>,
    ) -> Row {
        Row::spread(left, right, self.columns)
    }

    fn figure(&self, label: &'static str, value: String) -> [Span<'static>; 2] {
        [span(label, self.theme.muted), Span::raw(value)]
    }

    /// Three token counts, with equal gaps between them.
    fn figures(&self, figures: [(&'static str, u64, Style); 3]) -> Row {
        let [mut left, middle, right] =
            figures.map(|(label, tokens, style)| Row::of([span(label, style), Span::raw(count(tokens))]));
        let spare = self.columns.saturating_sub(left.width() + middle.width() + right.width());
        left.spans.push(Span::raw(" ".repeat((spare / 2).max(1))));
        self.spread(left.spans.into_iter().chain(middle.spans), right.spans)
    }
}
