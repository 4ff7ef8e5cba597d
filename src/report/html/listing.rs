//! A long table with a filter, of which only the first rows are printed unless all are asked for.

use maud::{Markup, html};

use crate::messages::text::counted;

/// A browser lays out a table whole. If it comes in parts, those off the screen can be left out.
const ROWS_IN_A_PART: usize = 200;

pub(super) struct Part<'a, Row> {
    rows: &'a [Row],
    is_first: bool,
    is_printed: bool,
}

/// The script shows this. Each choice is a class of the rows that it selects.
pub(super) fn controls(plural: &str, placeholder: &str, choices: &[&str]) -> Markup {
    html! {
        p.filter hidden {
            input type="search" aria-label={ "Filter the " (plural) } placeholder=(placeholder);
            select aria-label="Status" {
                option value="" { "any status" }
                @for choice in choices { option { (choice) } }
            }
        }
    }
}

/// It works without the script.
pub(super) fn print_choice(optional: usize, noun: &str) -> Markup {
    html! {
        @if optional > 0 {
            label.print-all { input type="checkbox"; " Also print the last " (counted(optional, noun)) }
            p.unprinted { "This print leaves out " (counted(optional, noun)) ". The page itself has them all." }
        }
    }
}

pub(super) fn parts<'a, Row>(
    printed: &'a [Row],
    optional: &'a [Row],
) -> impl Iterator<Item = Part<'a, Row>> {
    let printed = printed.chunks(ROWS_IN_A_PART).map(|rows| (rows, true));
    let optional = optional.chunks(ROWS_IN_A_PART).map(|rows| (rows, false));
    printed
        .chain(optional)
        .enumerate()
        .map(|(position, (rows, is_printed))| Part {
            rows,
            is_first: position == 0,
            is_printed,
        })
}

impl<Row> Part<'_, Row> {
    /// Each column is given by its class and its heading.
    pub(super) fn table(&self, columns: &[(&str, &str)], row: impl Fn(&Row) -> Markup) -> Markup {
        html! {
            div.part.later[!self.is_first].optional[!self.is_printed] { table {
                colgroup { @for (class, _) in columns { col class=(class); } }
                thead { tr { @for (_, heading) in columns { th { (heading) } } } }
                tbody { @for each in self.rows { (row(each)) } }
            } }
        }
    }
}
