//! Writing nodes.

use bytes::Bytes;
use hashbrown::HashMap;
use smallvec::SmallVec;

use super::names::Scope;
use super::record::{Record, fields, view};
use super::schema::field::node::{
    ATTRIBUTE, DEVICE_CONFIGURATIONS, DOMAIN, INPUT, NAME, OP_TYPE, OUTPUT, OVERLOAD,
};
use super::schema::{self, field};
use super::writer::{Writer, name_in, renamed, write_op};
use super::{Result, flat};
use crate::graph::{Attribute, ElemType, NodeView, ValueView, Views};

const STASH_TYPE: &str = "stash_type";

impl<'m> Writer<'m, '_> {
    /// Writes `nodes` as the field `number` of a graph or function that starts with the values `given`.
    pub(super) fn nodes<'s>(
        &mut self,
        record: &mut Record,
        number: u32,
        nodes: impl Views<NodeView<'m>>,
        given: impl Iterator<Item = ValueView<'m>>,
        mut scope: Scope<'s>,
    ) -> Result<()>
    where
        'm: 's,
    {
        let flatness = self.flatness;
        let runs = nodes.clone().flat_map(|node| flatness.nodes_of(node));
        let has_bodies = runs.clone().any(NodeView::has_bodies);
        if has_bodies {
            scope.define(given);
            // ONNX Runtime checks names in an order of its own, which fusing, extracting and inlining change.
            let is_moved = |node: NodeView<'_>| node.has_bodies() && node.carried().is_empty();
            if self.model.is_extract || nodes.clone().any(|node| node.fusion().is_some() || is_moved(node)) {
                scope.define(runs.flat_map(NodeView::results));
            }
        }
        let mut domain = None;
        for outer in nodes {
            // In a function, the function tells whose nodes they are.
            let is_marked = flatness.is_flat(outer) && !scope.is_in_function;
            let marks = is_marked.then(|| flat::marks(self.model, outer, &self.namer.partition()));
            for (position, node) in flatness.nodes_of(outer).enumerate() {
                if node.has_bodies() {
                    node.results().for_each(|value| scope.forget(value));
                }
                if domain.replace(node.op().domain()) != domain {
                    self.imports.entry(node.op().domain()).or_insert_with(|| node.opset().unwrap_or(1));
                }
                let unmarked = if self.model.is_cut() { flat::unmarked(node.carried())? } else { None };
                let carried = unmarked.as_ref().unwrap_or(node.carried());
                let marks = marks.as_ref().map(|[first, others]| if position == 0 { first } else { others });
                match (self.keeps_node(node, &scope), marks) {
                    (true, None) if unmarked.is_none() => record.bytes(number, carried),
                    (true, Some(marks)) => copy_marked(record, number, carried, marks)?,
                    _ => {
                        let mut changed = self.node(node, carried, &scope)?;
                        if let Some(marks) = marks {
                            changed.copy(marks, marks);
                        }
                        record.nest(number, changed);
                    }
                }
                if has_bodies {
                    scope.define(node.results());
                }
            }
        }
        Ok(())
    }

    /// Whether the node's record can be written back as it is.
    fn keeps_node(&self, node: NodeView<'_>, scope: &Scope<'_>) -> bool {
        let is_changed = node.carried().is_empty()
            || node.is_edited()
            || node.is_context()
            || needs_stash_type(node, scope)
            || scope.renames.affect(node);
        !is_changed && node.attributes().iter().all(|attribute| self.keeps(attribute))
    }

    /// Writes `node` anew, with the fields of `carried` that the graph does not model.
    fn node(&mut self, node: NodeView<'m>, carried: &Bytes, scope: &Scope<'_>) -> Result<Record> {
        let old: schema::NodeView<'_> = view(node.carried())?;
        let is_renamed = old.name.unwrap_or_default() != node.name();
        let replaced = [NAME, INPUT, OUTPUT, ATTRIBUTE, DEVICE_CONFIGURATIONS];
        let mut record = Record::without(carried, &replaced[usize::from(!is_renamed)..])?;
        device_configurations(&mut record, node, &old, scope)?;
        let call = node.call();
        let slots = node.inputs().map(|slot| (INPUT, slot)).chain(node.outputs().map(|slot| (OUTPUT, slot)));
        for (number, slot) in slots.filter(|(_, slot)| slot.is_some() || call.is_none()) {
            record.text(number, slot.map_or("", |value| scope.renames.name(value)));
        }
        if let Some(fusion) = call {
            let op = self.partition(node, fusion, scope.renames)?;
            record.text(NAME, op.name());
            write_op(&mut record, &op, [OP_TYPE, DOMAIN, OVERLOAD]);
        } else {
            if is_renamed {
                record.text(NAME, node.name());
            }
            if node.carried().is_empty() {
                write_op(&mut record, node.op(), [OP_TYPE, DOMAIN, OVERLOAD]);
            }
        }
        let mut bodies = node.bodies();
        let mut overrides = self.move_kernel(node).unwrap_or_default();
        if needs_stash_type(node, scope) {
            overrides.push(Attribute::new(STASH_TYPE, ElemType::F32 as i64));
        }
        let stays = |old: &&Attribute| overrides.iter().all(|new| new.name() != old.name());
        for attribute in node.attributes().iter().filter(stays) {
            record.nest(ATTRIBUTE, self.attribute(attribute, &mut bodies, scope)?);
        }
        for attribute in &overrides {
            record.nest(ATTRIBUTE, self.attribute_with(attribute, Vec::new())?);
        }
        Ok(record)
    }
}

/// Adds a node's `carried` record and its `marks` to `record`, in the order of a node that is written anew.
fn copy_marked(record: &mut Record, number: u32, carried: &Bytes, marks: &Bytes) -> Result<()> {
    let mut own = SmallVec::<[_; 16]>::new();
    for field in fields(carried) {
        let field = field?;
        let place =
            [DEVICE_CONFIGURATIONS, INPUT, OUTPUT, ATTRIBUTE].iter().position(|&it| it == field.number);
        own.push((place, field.encoded));
    }
    own.sort_by_key(|&(place, _)| place);
    record.header(number, carried.len() + marks.len());
    for &(_, field) in &own {
        record.copy(carried, field);
    }
    record.copy(marks, marks);
    Ok(())
}

/// ONNX Runtime has normalizations of its own in the standard domain. In a function it gives them no
/// defaults, and crashes for want of this one.
fn needs_stash_type(node: NodeView<'_>, scope: &Scope<'_>) -> bool {
    let is_its_own = match node.op().standard() {
        Some("SimplifiedLayerNormalization") => true,
        Some("LayerNormalization") => node.opset().is_some_and(|opset| opset < 17),
        _ => false,
    };
    is_its_own && scope.is_in_function && node.attr(STASH_TYPE).is_none()
}

/// Copies the node's device configurations, whose shardings name its inputs and outputs.
fn device_configurations(
    record: &mut Record,
    node: NodeView<'_>,
    old: &schema::NodeView<'_>,
    scope: &Scope<'_>,
) -> Result<()> {
    let carried = node.carried();
    if old.device_configurations.is_empty() {
        return Ok(());
    }
    let slots = old.input.iter().zip(node.inputs()).chain(old.output.iter().zip(node.outputs()));
    let names: HashMap<_, _> =
        slots.filter_map(|(&old, value)| Some((old, scope.renames.name(value?)))).collect();
    for configuration in old.device_configurations.iter() {
        let shardings = view::<schema::DevicesView<'_>>(configuration)?.sharding_spec;
        let mut copy = Record::without(&carried.slice_ref(configuration), &[field::devices::SHARDING_SPEC])?;
        for sharding in shardings.iter() {
            let name = name_in(sharding)?;
            let renamed = renamed(&carried.slice_ref(sharding), names.get(name).unwrap_or(&name))?;
            copy.nest(field::devices::SHARDING_SPEC, renamed);
        }
        record.nest(DEVICE_CONFIGURATIONS, copy);
    }
    Ok(())
}
