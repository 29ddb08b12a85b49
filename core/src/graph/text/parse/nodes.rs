//! Reading the nodes of one graph.

use hashbrown::HashMap;

use super::super::Result;
use super::super::lexer::{ANGLED, Lexer, ROUND};
use super::super::literal::{read_op, read_type};
use super::{attribute, declare};
use crate::graph::{Attribute, GraphBuilder, NewFusion, NewNode, NodeId, Op, Type, ValueId};

/// Reads `{ nodes }` into `builder`, and returns the outermost nodes in the order of the text.
pub(super) fn read(lexer: &mut Lexer<'_>, builder: &mut GraphBuilder) -> Result<Vec<NodeId>> {
    let mut reader = Reader { builder, edges: Vec::new(), fused: Vec::new() };
    let outermost = reader.block(lexer)?;
    reader.add_edges()?;
    let mut added = Vec::new();
    for Fused { call, backend, is_call, inputs, outputs, members } in reader.fused {
        let members = resolve(&members, &added);
        let fusion = NewFusion { backend, members: &members, inputs: &inputs, outputs: &outputs, is_call };
        added.push(call.add(|node| builder.graph.add_fused(node, fusion)));
    }
    Ok(resolve(&outermost, &added))
}

/// An ordering edge may point ahead, and a fused node inherits edges, so both wait for the plain nodes.
struct Reader<'b, 't> {
    builder: &'b mut GraphBuilder,
    edges: Vec<Edge<'t>>,
    fused: Vec<Fused>,
}

enum Entry {
    Plain(NodeId),
    /// A position in [`Reader::fused`].
    Fused(usize),
}

fn resolve(entries: &[Entry], fused: &[NodeId]) -> Vec<NodeId> {
    let id = |entry: &Entry| match *entry {
        Entry::Plain(node) => node,
        Entry::Fused(position) => fused[position],
    };
    entries.iter().map(id).collect()
}

/// What every node has.
struct Call {
    name: String,
    op: Op,
    inputs: Vec<Option<ValueId>>,
    outputs: Vec<Option<ValueId>>,
    attributes: Vec<Attribute>,
}

impl Call {
    fn add(self, add: impl FnOnce(NewNode<'_>) -> NodeId) -> NodeId {
        add(NewNode::new(&self.op, &self.inputs, &self.outputs).named(&self.name).with(self.attributes))
    }
}

struct Fused {
    call: Call,
    backend: usize,
    is_call: bool,
    inputs: Vec<ValueId>,
    outputs: Vec<ValueId>,
    members: Vec<Entry>,
}

struct Edge<'t> {
    place: Lexer<'t>,
    /// Whether `earlier` is the name of a node, and not of one of its results.
    names_node: bool,
    earlier: String,
    later: NodeId,
}

impl<'t> Reader<'_, 't> {
    fn block(&mut self, lexer: &mut Lexer<'t>) -> Result<Vec<Entry>> {
        lexer.expect("{")?;
        let mut entries = Vec::new();
        while !lexer.eat("}") {
            if !(lexer.is_at_name() || ["[", ",", "="].iter().any(|start| lexer.is_at(start))) {
                return Err(lexer.expected("a node or `}`"));
            }
            entries.push(self.node(lexer)?);
        }
        Ok(entries)
    }

    fn node(&mut self, lexer: &mut Lexer<'t>) -> Result<Entry> {
        let name = node_name(lexer)?.unwrap_or_default();
        let results = lexer.list(["", "="], |lexer| {
            let (place, slot) = (*lexer, self.slot(lexer)?);
            let ty = if slot.is_some() && lexer.eat(":") { read_type(lexer)? } else { Type::Unknown };
            Ok((place, slot, ty))
        })?;
        let op = read_op(lexer)?;
        let mut attributes = self.attributes(lexer)?;
        let inputs = lexer.list(ROUND, |lexer| self.slot(lexer))?;
        attributes.extend(self.attributes(lexer)?);
        let outputs = results.iter().map(|&(_, slot, _)| slot).collect();
        let call = Call { name, op, inputs, outputs, attributes };

        let is_call = lexer.eat_keyword("fuses", "<");
        let entry = if is_call || lexer.eat_keyword("replaces", "<") {
            self.fusion(lexer, call, is_call)?
        } else {
            let node = call.add(|node| self.builder.node(node));
            self.ordering(lexer, node)?;
            Entry::Plain(node)
        };
        for (place, slot, ty) in results {
            slot.map_or(Ok(()), |value| declare(self.builder, value, ty, place))?;
        }
        Ok(entry)
    }

    /// Nothing, or `""`, is an omitted slot.
    fn slot(&mut self, lexer: &mut Lexer<'t>) -> Result<Option<ValueId>> {
        let name = if lexer.is_at_name() { lexer.name()? } else { String::new() };
        Ok((!name.is_empty()).then(|| self.builder.value(&name)))
    }

    fn attributes(&self, lexer: &mut Lexer<'t>) -> Result<Vec<Attribute>> {
        let opsets = self.builder.graph.opsets();
        if lexer.is_at("<") { lexer.list(ANGLED, |lexer| attribute(lexer, opsets)) } else { Ok(Vec::new()) }
    }

    fn fusion(&mut self, lexer: &mut Lexer<'t>, call: Call, is_call: bool) -> Result<Entry> {
        if call.attributes.iter().flat_map(|a| a.value.graphs()).any(|body| body.captures().len() > 0) {
            return Err(lexer.error("the attributes of a fused node cannot capture values"));
        }
        ["<", "backend", ":"].into_iter().try_for_each(|token| lexer.expect(token))?;
        let backend = lexer.number::<u32>("a backend's position")? as usize;
        lexer.expect(">")?;
        let mut port = |lexer: &mut Lexer<'t>| self.slot(lexer)?.ok_or_else(|| lexer.expected("a name"));
        let inputs = lexer.list(ROUND, &mut port)?;
        lexer.expect("=>")?;
        let outputs = lexer.list(ROUND, port)?;
        let members = lexer.nested(|lexer| self.block(lexer))?;
        self.fused.push(Fused { call, backend, is_call, inputs, outputs, members });
        Ok(Entry::Fused(self.fused.len() - 1))
    }

    fn ordering(&mut self, lexer: &mut Lexer<'t>, later: NodeId) -> Result<()> {
        if lexer.eat_keyword("after", "(") {
            self.edges.extend(lexer.list(ROUND, |lexer| {
                let place = *lexer;
                let node = node_name(lexer)?;
                let names_node = node.is_some();
                let earlier = node.map_or_else(|| lexer.name(), Ok)?;
                Ok(Edge { place, names_node, earlier, later })
            })?);
        }
        Ok(())
    }

    fn add_edges(&mut self) -> Result<()> {
        // A name that several nodes share maps to none of them.
        let mut named = HashMap::<String, Option<NodeId>>::new();
        if self.edges.iter().any(|edge| edge.names_node) {
            for node in self.builder.graph.all_nodes() {
                named.entry_ref(node.name()).and_modify(|shared| *shared = None).or_insert(Some(node.id));
            }
        }
        for Edge { place, names_node, earlier, later } in &self.edges {
            let (node, fault) = if *names_node {
                (named.get(earlier).copied().flatten(), "the name of exactly one node")
            } else {
                let value = self.builder.value(earlier);
                (self.builder.graph.value(value).producer().map(NodeId::from), "the result of a node")
            };
            let node =
                node.ok_or_else(|| place.error(format!("`{}` is not {fault}", earlier.escape_debug())))?;
            self.builder.order(node, *later);
        }
        Ok(())
    }
}

fn node_name(lexer: &mut Lexer<'_>) -> Result<Option<String>> {
    if !lexer.eat("[") {
        return Ok(None);
    }
    let name = lexer.name()?;
    lexer.expect("]").map(|()| Some(name))
}
