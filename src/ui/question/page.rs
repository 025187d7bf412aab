//! One question of the dialog, and what the user has entered for it so far.

use std::collections::BTreeSet;
use std::ops::Range;

use crate::protocol::{Question, QuestionAnswer};
use crate::text::input_method::to_half_width;
use crate::ui::composer::Composer;
use crate::ui::overlay::ScrollView;

pub struct QuestionPage {
    pub question: Question,
    pub cursor: QuestionRow,
    /// The options that Space has ticked, if several can be chosen.
    ticked: BTreeSet<usize>,
    /// The user's own answer.
    pub field: Composer,
    pub scroller: ScrollView,
    /// The rows of the scrolled text that each option took when it was last drawn.
    pub option_rows: Vec<Range<usize>>,
}

/// What the cursor can be on.
#[derive(Clone, Copy, PartialEq)]
pub enum QuestionRow {
    Option(usize),
    OwnAnswer,
    Skip,
}

impl QuestionPage {
    pub fn new(question: Question) -> Self {
        Self {
            cursor: if question.options.is_empty() { QuestionRow::OwnAnswer } else { QuestionRow::Option(0) },
            question,
            ticked: BTreeSet::new(),
            field: Composer::new(Vec::new()),
            scroller: ScrollView::default(),
            option_rows: Vec::new(),
        }
    }

    pub fn move_cursor(&mut self, step: isize) {
        let options = (0..self.question.options.len()).map(QuestionRow::Option);
        let rows: Vec<_> = options.chain([QuestionRow::OwnAnswer, QuestionRow::Skip]).collect();
        let position = rows.iter().position(|row| *row == self.cursor).unwrap_or(0);
        self.cursor = rows[position.saturating_add_signed(step).min(rows.len() - 1)];
        if let QuestionRow::Option(index) = self.cursor {
            self.scroll_to_option(index);
        }
    }

    /// Scrolls to the option under the cursor if a long question has pushed it out of view. Returns whether it had.
    pub fn reveal_hidden_cursor(&mut self) -> bool {
        let QuestionRow::Option(index) = self.cursor else { return false };
        let is_hidden = self.option_rows.get(index).is_some_and(|rows| self.scroller.hides(rows.start));
        if is_hidden {
            self.scroll_to_option(index);
        }
        is_hidden
    }

    fn scroll_to_option(&mut self, index: usize) {
        if let Some(rows) = self.option_rows.get(index) {
            self.scroller.scroll_into_view(rows.end.saturating_sub(1));
            self.scroller.scroll_into_view(rows.start);
        }
    }

    pub fn toggle_option(&mut self) {
        if let QuestionRow::Option(index) = self.cursor
            && self.question.multiple
            && !self.ticked.remove(&index)
        {
            self.ticked.insert(index);
        }
    }

    /// Typing anywhere goes to the user's own answer.
    pub fn edit<T>(&mut self, change: impl FnOnce(&mut Composer) -> T) -> T {
        self.cursor = QuestionRow::OwnAnswer;
        change(&mut self.field)
    }

    /// Options that begin with a digit get no numbers, since a typed number would then be ambiguous.
    pub fn has_numbers(&self) -> bool {
        !self.question.options.iter().any(|option| option.label.starts_with(|c: char| c.is_ascii_digit()))
    }

    /// The options that are ticked, or whose numbers were typed.
    pub fn marked_options(&self) -> BTreeSet<usize> {
        &self.ticked | &self.typed_options().unwrap_or_default()
    }

    /// `None` unless the field holds nothing but numbers of options, as in `2` or `1, 3`.
    fn typed_options(&self) -> Option<BTreeSet<usize>> {
        let line = to_half_width(self.field.typed_line()?);
        let mut indices = BTreeSet::new();
        for word in line.split([' ', ',', '、']).filter(|word| !word.is_empty()) {
            let index = word.parse::<usize>().ok()?.checked_sub(1)?;
            if index >= self.question.options.len() {
                return None;
            }
            indices.insert(index);
        }
        let is_valid_count = indices.len() == 1 || (self.question.multiple && !indices.is_empty());
        (self.has_numbers() && is_valid_count).then_some(indices)
    }

    /// What Enter would answer now, or `None` if nothing has been entered.
    pub fn answer(&self) -> Option<QuestionAnswer> {
        let mut chosen = self.marked_options();
        let mut text = if self.typed_options().is_some() { String::new() } else { self.field.text().trim().to_owned() };
        let is_blank = chosen.is_empty() && text.is_empty();
        match self.cursor {
            QuestionRow::Skip => return Some(self.question.unanswered()),
            QuestionRow::OwnAnswer if is_blank => return None,
            QuestionRow::Option(index) if is_blank || !self.question.multiple => {
                chosen = BTreeSet::from([index]);
                text.clear();
            }
            QuestionRow::Option(_) | QuestionRow::OwnAnswer => {}
        }
        let chosen = chosen.into_iter().map(|index| self.question.options[index].label.clone()).collect();
        Some(QuestionAnswer { chosen, text, ..self.question.unanswered() })
    }
}
