//! Conditions on attributes.

use std::fmt::Arguments;

use subgraft::graph::{Attr, NodeView, Op, schema};

use super::allowed::{Actual, Allowed, literal};
use super::conditions::{Say, wrong_presence};
use super::document::Item;
use super::item::Result;

#[derive(Debug, Default)]
pub(super) struct AttributeCondition {
    name: String,
    present: Option<bool>,
    allowed: Allowed,
    /// The value that the file gives to an absent attribute.
    default: Option<Attr>,
    /// Whether the attribute is a standard operator's, so that ONNX's default holds.
    is_standard: bool,
    /// Whether ONNX derives the absent value from the node's spatial axes.
    is_spatial: bool,
}

impl AttributeCondition {
    pub(super) fn read(op: &Op, name: &str, item: &Item) -> Result<Self> {
        let definitions = schema::definitions(op);
        let mut known: Vec<_> = definitions.iter().map(|definition| definition.name).collect();
        known.dedup();
        let is_standard = known.contains(&name);
        if !is_standard && !known.is_empty() {
            return Err(item.unknown("attribute", name, &known));
        }

        let is_spatial = known.contains(&"kernel_shape");
        let mut condition = Self { name: name.into(), is_standard, is_spatial, ..Self::default() };
        if item.is_table() {
            let fields = item.fields(&[&Allowed::KEYS[..], &["default", "present"]].concat())?;
            condition.allowed = Allowed::from_fields(&fields)?;
            condition.present = fields.read("present", Item::flag)?;
            condition.default = fields.read("default", literal)?;
        } else {
            condition.allowed = Allowed::read(item)?;
        }
        let mut versions = definitions.iter().filter(|definition| definition.name == name);
        if is_standard && versions.all(|version| condition.allowed.mismatches(version.is_text)) {
            let kind = if condition.allowed.mismatches(true) { "text" } else { "numbers" };
            return Err(item.mistake(format_args!("`{name}` of {op} holds {kind}")));
        }
        Ok(condition)
    }

    pub(super) fn fault(&self, node: NodeView<'_>, say: Say<'_>) -> Option<String> {
        let Self { name, allowed, .. } = self;
        let say =
            |fault: Arguments<'_>| say(None, format_args!("attribute `{}` {fault}", name.escape_debug()));
        let given = node.attr(name);
        if self.present.is_some_and(|present| present != given.is_some()) {
            return say(format_args!("{}", wrong_presence(given.is_some())));
        }
        match given.map(Actual::Attr).or_else(|| self.default_for(node)) {
            _ if allowed.is_everything() => None,
            None => say(format_args!("is absent and has no known default (needs {allowed})")),
            Some(actual) if allowed.admits(actual) => None,
            Some(actual) if given.is_some() => say(format_args!("is {actual} (needs {allowed})")),
            Some(actual) => say(format_args!("is {actual} by default (needs {allowed})")),
        }
    }

    fn default_for<'a>(&'a self, node: NodeView<'a>) -> Option<Actual<'a>> {
        let standard = || self.is_standard.then(|| node.attr_or_default(&self.name))?;
        let stated = self.default.as_ref().or_else(standard);
        stated.map(Actual::Attr).or_else(|| self.is_spatial.then(|| spatial_default(node, &self.name))?)
    }
}

/// The defaults of convolutions and pools that ONNX gives in prose.
fn spatial_default<'a>(node: NodeView<'a>, name: &str) -> Option<Actual<'a>> {
    let weight_slot = match node.op().name() {
        "QLinearConv" => Some(3),
        op => op.contains("Conv").then_some(1),
    };
    let kernel = || node.input(weight_slot?)?.ty().dims()?.get(2..);
    let given_axes = || node.attr("kernel_shape")?.ints().map(<[_]>::len);
    let axes = given_axes().or_else(|| kernel().map(<[_]>::len))?;
    let pads_itself = || {
        node.attr("output_shape").is_some()
            || node.attr("auto_pad").is_some_and(|mode| !matches!(mode.text(), Some("NOTSET" | "VALID")))
    };
    match name {
        "kernel_shape" => kernel().map(Actual::Dims),
        "strides" | "dilations" => Some(Actual::Repeated(1, axes)),
        "output_padding" => Some(Actual::Repeated(0, axes)),
        "pads" if !pads_itself() => Some(Actual::Repeated(0, 2 * axes)),
        _ => None,
    }
}
