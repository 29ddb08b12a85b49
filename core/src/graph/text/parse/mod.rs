//! Reading headers, graphs and functions.

mod attribute;
mod nodes;

use super::lexer::{ANGLED, Lexer, ROUND, SQUARE};
use super::literal::{read_elements, read_op, read_type};
use super::{DEFAULT_OPSET, Result};
use crate::graph::{Dialect, Function, Graph, GraphBuilder, GraphError, Op, Opsets, Tensor, Type, ValueId};
pub(super) use attribute::attribute;

pub(super) fn main_graph(lexer: &mut Lexer<'_>) -> Result<Graph> {
    let (opsets, _) = header(lexer, &Opsets::standard(DEFAULT_OPSET))?;
    let name = lexer.name()?;
    graph(lexer, &name, &opsets, finish_and_verify)
}

pub(super) fn function(lexer: &mut Lexer<'_>, opsets: &Opsets) -> Result<Function> {
    let (opsets, domain) = header(lexer, opsets)?;
    let op = match domain {
        Some(domain) => Op::new(&domain, &lexer.name()?),
        None => read_op(lexer)?,
    };
    let mut defaults = Vec::new();
    if lexer.is_at("<") {
        lexer.list(ANGLED, |lexer| {
            match lexer.past_name().filter(|next| next.is_at(",") || next.is_at(">")) {
                Some(past_parameter) => *lexer = past_parameter,
                None => defaults.push(attribute(lexer, &opsets)?),
            }
            Ok(())
        })?;
    }
    Ok(Function { graph: graph(lexer, op.name(), &opsets, finish_and_verify)?, op, defaults })
}

fn body(lexer: &mut Lexer<'_>, opsets: &Opsets) -> Result<Graph> {
    let name = lexer.name()?;
    graph(lexer, &name, opsets, GraphBuilder::finish_body)
}

type Finished = std::result::Result<Graph, GraphError>;

fn finish_and_verify(builder: GraphBuilder) -> Finished {
    builder.finish().and_then(|graph| graph.verify().map(|()| graph))
}

/// The opsets, and the domain if one is stated.
fn header(lexer: &mut Lexer<'_>, assumed: &Opsets) -> Result<(Opsets, Option<String>)> {
    let mut dialect = assumed.dialect();
    let mut opsets = assumed.clone();
    let mut domain = None;
    if lexer.is_at("<") {
        lexer.list(ANGLED, |lexer| {
            let known =
                |key| ["opset_import", "dialect", "domain", "ir_version"].contains(&key).then_some(key);
            let key = lexer.word("`opset_import`, `dialect`, `domain` or `ir_version`", known)?;
            lexer.expect(":")?;
            match key {
                "opset_import" => opsets = imports(lexer)?,
                "dialect" => {
                    dialect = lexer.word("`mxnet`", |word| (word == "mxnet").then_some(Dialect::Mxnet))?
                }
                "domain" => domain = Some(lexer.name()?),
                _ => _ = lexer.number::<u32>("a version")?,
            }
            Ok(())
        })?;
    }
    Ok((Opsets::new(dialect, opsets.iter()), domain))
}

fn imports(lexer: &mut Lexer<'_>) -> Result<Opsets> {
    let imports = lexer.list(SQUARE, |lexer| {
        let domain = lexer.name()?;
        lexer.expect(":")?;
        Ok((domain, lexer.number("a version")?))
    })?;
    Ok(imports.iter().map(|(domain, version)| (domain.as_str(), *version)).collect())
}

/// Reads all that follows a graph's name.
fn graph(
    lexer: &mut Lexer<'_>,
    name: &str,
    opsets: &Opsets,
    finish: fn(GraphBuilder) -> Finished,
) -> Result<Graph> {
    let start = *lexer;
    let mut builder = GraphBuilder::new(name, opsets.clone());
    let mut declarations = lexer.list(ROUND, declaration)?;
    for input in &declarations {
        builder.input(&input.name, input.ty.clone());
    }
    lexer.expect("=>")?;
    for output in lexer.list(ROUND, declaration)? {
        let value = builder.value(&output.name);
        builder.output(value);
        declarations.push(output);
    }
    if lexer.is_at("<") {
        declarations.extend(lexer.list(ANGLED, declaration)?);
    }
    for Declaration { name, tensor, .. } in &declarations {
        if let Some(tensor) = tensor {
            builder.initializer(name, tensor.clone());
        }
    }
    let schedule = nodes::read(lexer, &mut builder)?;
    for Declaration { place, name, ty, .. } in declarations.into_iter().filter(|d| d.tensor.is_none()) {
        let value = builder.value(&name);
        declare(&mut builder, value, ty, place)?;
    }
    let mut graph = finish(builder).map_err(|error| start.error(error))?;
    graph.reschedule(&schedule).map_err(|error| start.error(error))?;
    Ok(graph)
}

/// `name`, `type name` or `type name = {elements}`.
struct Declaration<'t> {
    place: Lexer<'t>,
    name: String,
    ty: Type,
    tensor: Option<Tensor>,
}

fn declaration<'t>(lexer: &mut Lexer<'t>) -> Result<Declaration<'t>> {
    let place = *lexer;
    let is_typed = lexer.is_at("?")
        || lexer.past_name().is_some_and(|next| next.is_at_name() || next.is_at("[") || next.is_at("("));
    let ty = if is_typed { read_type(lexer)? } else { Type::Unknown };
    let name = lexer.name()?;
    if name.is_empty() {
        return Err(place.error("this value needs a name"));
    }
    let tensor = if lexer.eat("=") { Some(read_elements(lexer, &ty)?) } else { None };
    Ok(Declaration { place, name, ty, tensor })
}

/// States a type, which must agree with those stated before.
fn declare(builder: &mut GraphBuilder, value: ValueId, ty: Type, place: Lexer<'_>) -> Result<()> {
    let known = builder.graph.value(value);
    if known.ty().contradicts(&ty) {
        return Err(place.error(format!("value {known} cannot also be {}", ty.to_string().escape_debug())));
    }
    if ty != Type::Unknown {
        builder.declare(value, ty);
    }
    Ok(())
}
