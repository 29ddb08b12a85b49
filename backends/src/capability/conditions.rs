//! One way in which a node may be supported.

use std::fmt::Arguments;

use smallvec::SmallVec;
use subgraft::Unit;
use subgraft::adapter::Cause;
use subgraft::graph::{NodeView, Op, ValueView};

use super::attribute::AttributeCondition;
use super::document::Item;
use super::inside::Inside;
use super::item::{Fields, Range, Result};
use super::operand::{self, OperandCondition};

#[derive(Debug, Default)]
pub(super) struct Conditions {
    opset: Option<Range>,
    /// For every input and output that is not constant.
    general: OperandCondition,
    /// Inputs, then outputs.
    sides: [Side; 2],
    attributes: Vec<AttributeCondition>,
    inside: Option<Inside>,
    /// If there are any, one must hold too. They have no cases of their own.
    any_of: Vec<Conditions>,
    restricts_operands: bool,
}

#[derive(Debug, Default)]
struct Side {
    all: OperandCondition,
    slots: Vec<(usize, OperandCondition)>,
}

const SIDES: [&str; 2] = ["input", "output"];

/// Is told of a fault: its cause, if other operators may share that, and its words. An answer ends the search
/// for faults, and none lets it go on.
pub(super) type Say<'a> = &'a dyn Fn(Option<Cause>, Arguments<'_>) -> Option<String>;

impl Conditions {
    /// The conditions of `op` or, with none, the defaults for all.
    pub(super) fn read(item: &Item, op: Option<&Op>, units: &[Unit]) -> Result<Self> {
        let more_keys: &[_] = if op.is_some() { &["attributes", "any_of"] } else { &[] };
        Self::read_with(item, op, units, more_keys)
    }

    fn read_with(item: &Item, op: Option<&Op>, units: &[Unit], more_keys: &[&str]) -> Result<Self> {
        let of_values = OperandCondition::KEYS;
        let of_inputs = [of_values, OperandCondition::KEYS_OF_INPUTS].concat();
        let of_operands = [of_values, &["inputs", "outputs", "input", "output"]].concat();
        let fields = item.fields(&[&["opset", "inside"], more_keys, &of_operands].concat())?;
        let mut attributes = Vec::new();
        if let Some((op, table)) = op.zip(fields.get("attributes")) {
            for (name, item) in table.entries()? {
                attributes.push(AttributeCondition::read(op, name, item)?);
            }
        }
        let read_case = |item| Self::read_with(item, op, units, &["attributes"]);
        Ok(Self {
            opset: fields.read("opset", Item::range)?,
            general: OperandCondition::read(&fields)?,
            sides: [Side::read(&fields, SIDES[0], &of_inputs)?, Side::read(&fields, SIDES[1], of_values)?],
            attributes,
            inside: fields.read("inside", |item| Inside::read(item, units))?,
            any_of: fields.or_default("any_of", |item| item.some(read_case))?,
            restricts_operands: of_operands.iter().any(|key| fields.get(key).is_some()),
        })
    }

    /// For each case of `any_of`, or else just once, the first condition that `node` breaks.
    pub(super) fn faults(
        &self,
        defaults: &Self,
        node: NodeView<'_>,
        say: Say<'_>,
    ) -> impl Iterator<Item = Option<String>> {
        let whole = self.any_of.is_empty().then(|| fault(&[self], defaults, node, say));
        whole.into_iter().chain(self.any_of.iter().map(move |case| fault(&[case, self], defaults, node, say)))
    }
}

/// `own` holds the operator's conditions, the most particular first.
fn fault(own: &[&Conditions], defaults: &Conditions, node: NodeView<'_>, say: Say<'_>) -> Option<String> {
    // Each domain counts its versions apart, so one default can only be about the standard domain.
    let default_opset = defaults.opset.filter(|_| node.op().domain().is_empty());
    if let Some(range) = own.iter().find_map(|layer| layer.opset).or(default_opset)
        && !range.admits(node.opset().and_then(|opset| opset.try_into().ok()))
        && let Some(fault) = match node.opset() {
            Some(opset) => say(None, format_args!("the opset is {opset} (needs {range})")),
            None => say(None, format_args!("the opset is not known (needs {range})")),
        }
    {
        return Some(fault);
    }
    let layers = own.iter().copied().chain([defaults]);
    if layers.clone().any(|layer| layer.restricts_operands) {
        let fault = side_fault(layers.clone(), node, 0, node.inputs(), say)
            .or_else(|| side_fault(layers.clone(), node, 1, node.outputs(), say));
        if fault.is_some() {
            return fault;
        }
    }
    let mut attributes = own.iter().rev().flat_map(|layer| &layer.attributes);
    let of_units = || layers.clone().find_map(|layer| layer.inside.as_ref())?.fault(node, say);
    attributes.find_map(|condition| condition.fault(node, say)).or_else(of_units)
}

fn side_fault<'c, 'g>(
    layers: impl Iterator<Item = &'c Conditions> + Clone,
    node: NodeView<'g>,
    side: usize,
    values: impl Iterator<Item = Option<ValueView<'g>>> + Clone,
    say: Say<'_>,
) -> Option<String> {
    let say_of =
        |slot, cause, fault: Arguments<'_>| say(cause, format_args!("{} {slot} {fault}", SIDES[side]));
    let slotted = layers.clone().flat_map(|layer| &layer.sides[side].slots);
    for &(slot, _) in slotted.filter(|(_, condition)| condition.present.is_some()) {
        let is_present = values.clone().nth(slot).flatten().is_some();
        if layers.clone().find_map(|layer| layer.sides[side].slot(slot)?.present) != Some(is_present)
            && let Some(fault) = say_of(slot, None, format_args!("{}", wrong_presence(is_present)))
        {
            return Some(fault);
        }
    }
    let mut conditions = SmallVec::<[_; 4]>::new();
    values.enumerate().find_map(|(slot, value)| {
        let value = value?;
        let is_variable = value.constant().is_none();
        conditions.clear();
        for Conditions { general, sides, .. } in layers.clone() {
            for condition in [sides[side].slot(slot), Some(&sides[side].all), is_variable.then_some(general)]
            {
                if let Some(condition) = condition.filter(|condition| condition.has_tests) {
                    conditions.push(condition);
                }
            }
        }
        operand::fault(&conditions, node, value, &|cause, fault| say_of(slot, cause, fault))
    })
}

impl Side {
    fn read(fields: &Fields<'_>, name: &str, keys: &[&str]) -> Result<Self> {
        let all =
            fields.or_default(&format!("{name}s"), |item| OperandCondition::read(&item.fields(keys)?))?;
        let mut side = Self { all, slots: Vec::new() };
        for (key, item) in fields.or_default(name, Item::entries)? {
            let Some(slot) = key.parse::<usize>().ok().filter(|slot| slot.to_string() == *key) else {
                return Err(item.mistake(format_args!("expected a position, from 0; `{name}s` is about all")));
            };
            side.slots.push((slot, OperandCondition::read(&item.fields(&[keys, &["present"]].concat())?)?));
        }
        Ok(side)
    }

    fn slot(&self, wanted: usize) -> Option<&OperandCondition> {
        self.slots.iter().find(|(slot, _)| *slot == wanted).map(|(_, condition)| condition)
    }
}

pub(super) fn wrong_presence(is_present: bool) -> &'static str {
    if is_present { "is given (needs to be absent)" } else { "is absent (needs to be given)" }
}
