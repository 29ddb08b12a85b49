//! Conditions on the pattern around a node.

use subgraft::Unit;
use subgraft::adapter::is_in_unit;
use subgraft::graph::NodeView;

use super::conditions::Say;
use super::document::Item;
use super::item::Result;

/// Units, each with whether a node must be inside it or outside.
#[derive(Debug)]
pub(super) struct Inside(Vec<(Unit, bool)>);

impl Inside {
    pub(super) fn read(item: &Item, units: &[Unit]) -> Result<Self> {
        let named = units.iter().filter(|unit| !unit.core.name.is_empty());
        let names: Vec<_> = named.clone().map(|unit| unit.core.name.as_str()).collect();
        let read_entry = |(name, item): &(String, Item)| match named.clone().find(|it| it.core.name == *name)
        {
            Some(unit) => Ok((unit.clone(), item.flag()?)),
            None if names.is_empty() => Err(item.mistake("`units` holds no unit with a name")),
            None => Err(item.unknown("unit", name, &names)),
        };
        item.entries()?.iter().map(read_entry).collect::<Result<_>>().map(Self)
    }

    pub(super) fn fault(&self, node: NodeView<'_>, say: Say<'_>) -> Option<String> {
        let (unit, is_wanted) =
            self.0.iter().find(|(unit, is_wanted)| is_in_unit(unit, node) != *is_wanted)?;
        let rule = if *is_wanted { "supported only" } else { "not supported" };
        say(None, format_args!("it is {rule} inside the unit `{}`", unit.core.name.escape_debug()))
    }
}
