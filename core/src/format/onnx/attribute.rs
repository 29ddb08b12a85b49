//! Attributes, in both directions.

use buffa::Enumeration;

use super::names::Scope;
use super::reader::Reader;
use super::record::{Record, view};
use super::schema::attribute::Kind;
use super::schema::{AttributeView, field};
use super::tensor::{self, Holder};
use super::writer::Writer;
use super::{Error, Result, types};
use crate::graph::{Attr, Attribute, Body};

impl Reader {
    pub(super) fn attributes(&mut self, records: &[&[u8]]) -> Result<Vec<Attribute>> {
        records.iter().map(|record| self.attribute(record)).collect()
    }

    fn attribute(&mut self, record: &[u8]) -> Result<Attribute> {
        let attribute: AttributeView<'_> = view(record)?;
        let (file, folder) = (&self.file, &mut self.folder);
        let value = match (attribute.ref_attr_name, kind(&attribute)) {
            (Some(name), _) if !name.is_empty() => Attr::Reference(name.into()),
            (_, Kind::FLOAT) => Attr::Float(attribute.f.unwrap_or(0.0)),
            (_, Kind::INT) => Attr::Int(attribute.i.unwrap_or(0)),
            (_, Kind::STRING) => Attr::String(file.slice_ref(attribute.s.unwrap_or_default())),
            (_, Kind::TENSOR) => tensor::read(file, attribute.t.unwrap_or_default(), folder)?.1.into(),
            (_, Kind::SPARSE_TENSOR) => {
                tensor::read_sparse(file, attribute.sparse_tensor.unwrap_or_default(), folder)?.1.into()
            }
            (_, Kind::TYPE) => Attr::Type(types::read(attribute.tp.as_option())),
            (_, Kind::GRAPH) => Attr::Graph(self.body(attribute.g.unwrap_or_default())?),
            (_, Kind::FLOATS) => Attr::Floats(attribute.floats.to_vec()),
            (_, Kind::INTS) => Attr::Ints(attribute.ints.to_vec()),
            (_, Kind::STRINGS) => {
                Attr::Strings(attribute.strings.iter().map(|s| file.slice_ref(s)).collect())
            }
            (_, Kind::GRAPHS) => {
                Attr::Graphs(attribute.graphs.iter().map(|g| Ok(*self.body(g)?)).collect::<Result<_>>()?)
            }
            _ => self.open_data(Holder::Attribute, record).map(|()| Attr::Opaque)?,
        };
        Ok(Attribute {
            name: attribute.name.unwrap_or("").into(),
            value,
            carried: self.file.slice_ref(record),
        })
    }
}

/// The stated kind or, since the first IR version states none, that of the field that is set.
fn kind(attribute: &AttributeView<'_>) -> Kind {
    if let Some(kind @ 1..) = attribute.kind {
        return Kind::from_i32(kind).unwrap_or(Kind::UNDEFINED);
    }
    let kinds = [
        (attribute.f.is_some(), Kind::FLOAT),
        (attribute.i.is_some(), Kind::INT),
        (attribute.s.is_some(), Kind::STRING),
        (attribute.t.is_some(), Kind::TENSOR),
        (attribute.g.is_some(), Kind::GRAPH),
        (!attribute.floats.is_empty(), Kind::FLOATS),
        (!attribute.ints.is_empty(), Kind::INTS),
        (!attribute.strings.is_empty(), Kind::STRINGS),
        (!attribute.graphs.is_empty(), Kind::GRAPHS),
    ];
    kinds.into_iter().find(|&(is_set, _)| is_set).map_or(Kind::UNDEFINED, |(_, kind)| kind)
}

impl<'m> Writer<'m, '_> {
    /// Whether the attribute's record can be written back as it is.
    pub(super) fn keeps(&self, attribute: &Attribute) -> bool {
        !attribute.carried.is_empty()
            && match attribute.value() {
                Attr::Tensor(tensor) => tensor.origin().files.is_empty() && !self.placement.moves_weights,
                Attr::Graph(_) | Attr::Graphs(_) | Attr::Opaque => false,
                _ => true,
            }
    }

    /// Writes an attribute of a node in `scope`, and takes the graphs that it holds from `bodies`.
    pub(super) fn attribute(
        &mut self,
        attribute: &'m Attribute,
        bodies: &mut dyn Iterator<Item = Body<'m>>,
        scope: &Scope<'_>,
    ) -> Result<Record> {
        let write_body = |graph| self.body(graph, bodies.next().into_iter().flat_map(Body::captured), scope);
        let graphs = attribute.value().graphs().iter().map(write_body).collect::<Result<_>>()?;
        self.attribute_with(attribute, graphs)
    }

    /// Writes an attribute whose `graphs`, if it has any, are written already.
    pub(super) fn attribute_with(&mut self, attribute: &Attribute, graphs: Vec<Record>) -> Result<Record> {
        use field::attribute::{F, FLOATS, G, GRAPHS, I, INTS, KIND, NAME, S, SPARSE_TENSOR, STRINGS, T, TP};
        let carried = &attribute.carried;
        if self.keeps(attribute) {
            return Ok(Record::of(carried));
        }
        let (kind, number) = match attribute.value() {
            Attr::Int(_) => (Kind::INT, I),
            Attr::Float(_) => (Kind::FLOAT, F),
            Attr::String(_) => (Kind::STRING, S),
            Attr::Type(_) => (Kind::TYPE, TP),
            Attr::Ints(_) => (Kind::INTS, INTS),
            Attr::Floats(_) => (Kind::FLOATS, FLOATS),
            Attr::Strings(_) => (Kind::STRINGS, STRINGS),
            Attr::Tensor(tensor) if tensor.origin().is_sparse => (Kind::SPARSE_TENSOR, SPARSE_TENSOR),
            Attr::Tensor(_) => (Kind::TENSOR, T),
            Attr::Graph(_) => (Kind::GRAPH, G),
            Attr::Graphs(_) => (Kind::GRAPHS, GRAPHS),
            Attr::Opaque if !carried.is_empty() => return self.unmodelled(Holder::Attribute, carried),
            // A reference must state its kind, which only its record knows.
            Attr::Opaque | Attr::Reference(_) => {
                let name = attribute.name().escape_debug();
                return Err(Error::Inexpressible(format!("attribute `{name}`, whose kind is unknown")));
            }
        };
        let mut record = Record::without(carried, &[NAME, KIND, T, SPARSE_TENSOR, G, GRAPHS])?;
        record.text(NAME, attribute.name());
        match attribute.value() {
            Attr::Int(int) => record.int(number, *int),
            Attr::Float(float) => record.float(number, *float),
            Attr::String(string) => record.bytes(number, string),
            Attr::Type(ty) => record.nest(number, types::write(ty)),
            Attr::Ints(ints) => ints.iter().for_each(|&int| record.int(number, int)),
            Attr::Floats(floats) => floats.iter().for_each(|&float| record.float(number, float)),
            Attr::Strings(strings) => strings.iter().for_each(|string| record.bytes(number, string)),
            Attr::Tensor(tensor) => record.nest(number, tensor::write(tensor, None, self.placement)?),
            _ => graphs.into_iter().for_each(|graph| record.nest(number, graph)),
        }
        record.int(KIND, kind as i64);
        Ok(record)
    }
}
