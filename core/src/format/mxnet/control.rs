//! Control flow, which binds its operands to a body's variables by their place in the body's walk.

use super::attribute::list;
use super::symbol::{Node, positions};
use super::{Error, Result};

/// Whether the node's subgraphs may be partitioned. Any other operator may rely on their exact form.
pub(super) fn has_open_bodies(node: &Node) -> bool {
    matches!(&*node.op, "_foreach" | "_while_loop" | "_cond") && !node.subgraphs.is_empty()
}

/// Mends the bindings of one body, whose variable at each place was at `former[place]` before.
pub(super) fn rebind(node: &mut Node, body: usize, former: &[usize]) -> Result<()> {
    if former.is_sorted() {
        return Ok(());
    }
    // One kind of list has an operand for each place, and the other kind names places.
    let (by_place, of_places): (&[&str], &[&str]) = match (&*node.op, body) {
        ("_foreach", _) => (&[], &["in_data_locs", "in_state_locs", "remain_locs"]),
        (_, 0) => (&["cond_input_locs"], &[]),
        ("_while_loop", _) => (&["func_input_locs"], &["func_var_locs"]),
        (_, 1) => (&["then_input_locs"], &[]),
        _ => (&["else_input_locs"], &[]),
    };
    let places = positions(former, former.len());
    let look_up = |table: &[usize], keys: &[usize]| keys.iter().map(|&key| table.get(key).copied()).collect();
    for key in by_place.iter().chain(of_places) {
        let old = node.attrs.get(*key).and_then(|text| list::<usize>(text));
        let mend =
            |old: Vec<_>| if by_place.contains(key) { look_up(&old, former) } else { look_up(&places, &old) };
        let new: Option<Vec<_>> = old.and_then(mend);
        let new = new.ok_or_else(|| Error::Invalid(format!("`{key}` of {node} does not fit its body")))?;
        node.attrs.insert((*key).into(), format!("{new:?}"));
    }
    Ok(())
}
