//! The screens of `/marketplace`: the marketplaces, the search of their plugins, and the review before an install.

mod browser;
mod fetch;
mod list;
mod review;

pub use browser::MarketplaceBrowser;
pub use list::MarketplaceList;

use ratatui::layout::{Constraint, Layout, Rect};

use crate::ui::draw::{Canvas, StyledRow};

const MAX_DETAIL_ROWS: u16 = 6;

/// Draws the details of the selected item at the bottom, and returns the area that is left for the list.
fn draw_details(area: Rect, details: &[StyledRow], canvas: &mut Canvas) -> Rect {
    let height = MAX_DETAIL_ROWS.min(area.height / 3);
    if details.is_empty() || height == 0 {
        return area;
    }
    let [list_area, rule_area, detail_area] =
        Layout::vertical([Constraint::Fill(1), Constraint::Length(1), Constraint::Length(height)]).areas(area);
    let theme = canvas.theme;
    canvas.draw_rule(rule_area, theme.glyphs.horizontal, theme.rule);
    canvas.draw_rows(detail_area, details);
    list_area
}
