//! A line of the tree, and the preview beside it.

use ratatui::style::Style;
use ratatui::text::Span;

use super::layout::{Line, upwards};
use crate::protocol::{Finding, NodeKind, Outline};
use crate::text::language::{phrase, plural, sentence, tr};
use crate::text::{format, head};
use crate::ui::draw::{Row, Theme, hang, span, wrap};
use crate::ui::markdown;
use crate::ui::overlay::files::{self, Detail};

/// Deeper branches are drawn at this depth.
const DEEPEST: usize = 8;
const FIGURES_FROM_COLUMNS: usize = 50;
const MESSAGE_ROWS: usize = 8;
const MESSAGE_BYTES: usize = 2000;
const NAMES_SHOWN: usize = 8;

pub struct Marks {
    pub on_branch: bool,
    pub marked: bool,
}

pub fn captions(columns: usize, theme: &Theme) -> Row {
    let figures = (columns >= FIGURES_FROM_COLUMNS).then(|| span(tr("cost context"), theme.muted));
    Row::spread([span(tr("step"), theme.muted)], figures, columns)
}

pub fn line(outline: &Outline, line: &Line, marks: Marks, columns: usize, theme: &Theme) -> Row {
    let node = &outline.nodes[line.node];
    let digits = outline.nodes.last().map_or(1, |last| last.entry.id.to_string().len());
    let lit = |style: Style| if marks.on_branch { style } else { theme.muted };
    let opens_side_branch = line.branch.is_some_and(|(nth, count)| nth < count);
    let mut guide = vec![theme.glyphs.vertical; line.depth.min(DEEPEST)];
    guide.last_mut().filter(|_| opens_side_branch).into_iter().for_each(|last| *last = theme.glyphs.tee);
    let (sign, style) = match node.kind {
        NodeKind::User => (span("> ", lit(theme.accent)), theme.title),
        NodeKind::Assistant => (Span::raw("  "), Style::new()),
        NodeKind::Tool => (span(format!("  {} ", theme.glyphs.bullet), lit(theme.tool)), Style::new()),
        NodeKind::Files => (Span::raw("  "), theme.warning),
    };
    let mut left = vec![
        span(format!("{:>digits$} ", node.entry.id), theme.muted),
        span(guide.iter().map(|glyph| format!("{glyph} ")).collect::<String>(), theme.rule),
        sign,
    ];
    left.extend(line.branch.map(|(nth, count)| span(format!("{nth}/{count} "), lit(theme.accent))));
    left.extend(node.label.as_ref().map(|label| span(format!("[{label}] "), theme.warning)));
    left.push(span(node.title.clone(), lit(style)));

    let tags = [
        (line.folded > 0).then(|| span(phrase!(" +{} folded", line.folded), theme.running)),
        node.ending.map(|ending| span(format!(" {}", tr(ending)), theme.warning)),
        marks.marked.then(|| span(tr(" marked"), theme.warning)),
        (outline.here == Some(line.node)).then(|| span(tr(" here"), theme.ok.bold())),
        (!line.files.is_empty()).then(|| span(format!(" {}", plural(line.files.len(), "file")), lit(theme.tool))),
    ];
    let figures = [
        span(format!(" {:>8}", line.spent.cost_text().unwrap_or_default()), lit(Style::new())),
        span(format!(" {:>7}", format::count(node.context)), theme.muted),
    ];
    let figures = figures.into_iter().filter(|_| columns >= FIGURES_FROM_COLUMNS);
    Row::spread(left, tags.into_iter().flatten().chain(figures), columns)
}

/// `finding` is the worker's preview of a rewind to this line, once it has come.
pub fn preview(outline: &Outline, line: &Line, finding: Option<&Finding>, columns: usize, theme: &Theme) -> Vec<Row> {
    let node = &outline.nodes[line.node];
    let (text, room) =
        (|at: usize| head(outline.nodes[at].entry.body.text(), MESSAGE_BYTES), columns.saturating_sub(2));
    let clipped = |mut rows: Vec<Row>| {
        if rows.len() > MESSAGE_ROWS {
            rows.truncate(MESSAGE_ROWS - 1);
            rows.push(Row::text(crate::text::width::ellipsis(), theme.muted));
        }
        rows
    };
    let mut rows = Vec::new();
    match finding {
        Some(Finding::Preview(preview)) => {
            rows.push(files::tally(&preview.plan, theme));
            rows.extend(files::quote(&preview.next_request, columns, theme));
        }
        Some(Finding::Failed(why)) => rows.extend(wrap::plain(&sentence(why), theme.error, columns)),
        _ => rows.extend([Row::default(), Row::default()]),
    }
    rows.push(Row::default());

    if let Some(asked) = upwards(outline, Some(line.node)).find(|at| outline.nodes[*at].kind == NodeKind::User) {
        let said = hang(span("> ", theme.accent), clipped(wrap::plain(text(asked), Style::new(), room)));
        rows.extend(said.into_iter().map(|row| row.filled(theme.user)));
    }
    let step = match node.kind {
        NodeKind::User => Vec::new(),
        NodeKind::Assistant if !text(line.node).trim().is_empty() => markdown::whole(text(line.node), room, theme),
        _ => [wrap::plain(&node.title, theme.tool, room), wrap::plain(text(line.node), theme.muted, room)].concat(),
    };
    rows.extend(hang(Span::raw("  "), clipped(step)));
    if !line.files.is_empty() {
        let names = format::some_of(line.files.iter().map(|path| files::name(path)), NAMES_SHOWN);
        rows.extend(hang(Span::raw("  "), wrap::plain(&phrase!("Changed {names}"), theme.tool, room)));
    }

    if let Some(Finding::Preview(preview)) =
        finding.filter(|it| matches!(it, Finding::Preview(it) if !it.plan.is_empty()))
    {
        rows.extend([Row::default(), Row::text(tr("A rewind to here would"), theme.heading)]);
        let conflict = |path| Row::of([span(tr("conflict "), theme.error), Span::raw(files::name(path))]);
        rows.extend(preview.plan.conflicts.iter().take(NAMES_SHOWN).map(|path| conflict(path)));
        rows.extend(files::plan(&preview.plan, Detail::BRIEF, columns, theme));
    }
    rows
}
