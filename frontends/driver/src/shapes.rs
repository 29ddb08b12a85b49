//! What every summary says of dynamic shapes: the lengths that it assumes, and where to cut.

use subgraft::report::{CutAdvice, Length};

use crate::words::{and_more, line, share, shell_word};

const MOST_LENGTHS: usize = 3;

/// The lengths that sizes and shares rest on, as far as the first that needs explaining, and what that means.
pub(crate) fn assumptions(lengths: &[Length]) -> Vec<String> {
    let assumed: Vec<_> = lengths.iter().filter(|length| length.assumed).collect();
    let named = assumed.iter().take_while(|length| meaning(length).is_none()).count();
    let shown = &assumed[..assumed.len().min(MOST_LENGTHS).min(named + 1)];
    let Some(last) = shown.last() else { return Vec::new() };
    let lines = [Some(assumption(shown, assumed.len() - shown.len())), meaning(last)];
    lines.iter().flatten().map(|text| line(text, usize::MAX)).collect()
}

/// Such as `sizes and shares assume batch=1 and 2 more`.
pub(crate) fn assumption(shown: &[&Length], others: usize) -> String {
    let sizes: Vec<_> = shown.iter().map(|it| format!("{}={}", it.symbol, it.length)).collect();
    let is_named = shown.iter().any(|length| meaning(length).is_none());
    let remedy = if is_named { " (see --dim)" } else { "" };
    format!("sizes and shares assume {}{}{remedy}", sizes.join(", "), and_more(others))
}

/// The model's own names need none.
pub(crate) fn meaning(Length { symbol, value, node, assumed, .. }: &Length) -> Option<String> {
    Some(match node {
        _ if symbol == Length::UNRANKED => {
            format!("? counts the elements of a value of unknown shape: `{value}`")
        }
        None if symbol.starts_with('$') => {
            format!("{symbol} is a length with no name in the input `{value}`")
        }
        None => return None,
        Some(node) if *assumed => format!("{symbol} is a length that is known only when `{node}` runs"),
        Some(node) => format!("{symbol} is a length as `{node}` scales it"),
    })
}

/// Where shapes start to depend on data, and the flag that cuts the model after that.
pub(crate) fn cut_lines(cut: &CutAdvice) -> Vec<String> {
    let CutAdvice { node, op, values, until, .. } = cut;
    let fault = if cut.is_unknown_operator { "cannot be inferred" } else { "depends on data" };
    let mut lines = vec![format!("the first shape that {fault} comes from `{node}` ({op})")];
    let before = share(cut.before, cut.arithmetic);
    let after = share(cut.after, cut.arithmetic);
    if cut.before > cut.after {
        lines.push(format!("{before} of the arithmetic comes before it, at static shapes"));
    }
    if !values.is_empty() {
        lines.push("to cut after it, run `split` with".into());
        lines.push(format!("  --cut {}", shell_word(&values.join(","))));
        lines
            .push(format!("then --dim can fix the shapes of the later stage, for {after} of the arithmetic"));
        lines.extend(
            until.iter().map(|next| format!("that is as far as `{next}`, which may need another cut")),
        );
    }
    lines.iter().map(|text| line(text, usize::MAX)).collect()
}
