//! Types, and the records that give a value one.

use super::record::Record;
use super::schema::{DimView, TypeView, field};
use crate::graph::{Dim, ElemType, Model, Shape, Type};

pub(super) fn read(view: Option<&TypeView<'_>>) -> Type {
    let Some(view) = view else { return Type::Unknown };
    if let Some(tensor) = view.tensor.as_option() {
        let elem = ElemType::from_code(tensor.elem_type.unwrap_or(0).into());
        match tensor.shape.as_option() {
            Some(shape) => Type::tensor(elem, shape.dim.iter().map(read_dim)),
            None => Type::Tensor(elem, Shape::Unranked),
        }
    } else if let Some(sequence) = view.sequence.as_option() {
        Type::Sequence(read(sequence.item.as_option()).into())
    } else if let Some(optional) = view.optional.as_option() {
        Type::Optional(read(optional.item.as_option()).into())
    } else {
        view.map.or(view.opaque).or(view.sparse_tensor).map_or(Type::Unknown, |_| Type::Opaque)
    }
}

/// Exporters also spell an unknown length as -1, `""` or `"?"`.
fn read_dim(view: &DimView<'_>) -> Dim {
    match (view.value, view.param) {
        (Some(length @ 0..), _) => Dim::Fixed(length),
        (_, None | Some("" | "?")) => Dim::Unknown,
        (_, Some(name)) => Dim::named(name),
    }
}

pub(super) fn write(ty: &Type) -> Record {
    let (mut record, mut inner) = (Record::new(), Record::new());
    let number = match ty {
        Type::Unknown | Type::Opaque => return record,
        Type::Tensor(elem, _) => {
            inner.int(field::dense::ELEM_TYPE, elem.code().into());
            if let Some(dims) = ty.dims() {
                let mut shape = Record::new();
                dims.iter().for_each(|dim| shape.nest(field::shape::DIM, write_dim(dim)));
                inner.nest(field::dense::SHAPE, shape);
            }
            field::r#type::TENSOR
        }
        Type::Sequence(item) => {
            inner.nest(field::wrapper::ITEM, write(item));
            field::r#type::SEQUENCE
        }
        Type::Optional(item) => {
            inner.nest(field::wrapper::ITEM, write(item));
            field::r#type::OPTIONAL
        }
    };
    record.nest(number, inner);
    record
}

fn write_dim(dim: &Dim) -> Record {
    let mut record = Record::new();
    match dim {
        Dim::Fixed(length) => record.int(field::dim::VALUE, *length),
        // A symbol that inference made would add a name to the model's interface.
        Dim::Symbolic(name) if !dim.any_symbol(&mut |symbol| symbol.name().is_none()) => {
            record.text(field::dim::PARAM, &name.to_string());
        }
        _ => {}
    }
    record
}

/// The record of an input or output that has none in a file.
pub(super) fn declare(name: &str, ty: &Type) -> Record {
    let mut record = Record::new();
    record.text(field::value::NAME, name);
    if !matches!(ty, Type::Unknown | Type::Opaque) {
        record.nest(field::value::TY, write(ty));
    }
    record
}

/// The `declared` type of an input or other value, with the model's fixed dimensions baked in. Exporters
/// reuse an input's names for lengths that differ from it, so only what is `inferred` becomes a number.
pub(super) fn bake(model: &Model, declared: &Type, inferred: &Type) -> Type {
    let inferred = inferred.innermost().dims().filter(|dims| Some(dims.len()) == declared.innermost().rank());
    let mut inferred = inferred.into_iter().flatten();
    declared.map_dims(&mut |dim| match inferred.next() {
        Some(length @ Dim::Fixed(_)) if dim.fixed().is_none() => length.clone(),
        _ if model.fixed_dim(dim).is_some() => Dim::Unknown,
        _ => dim.clone(),
    })
}

/// The first IR version that has the element type of `ty`.
pub(super) fn ir_version(ty: &Type) -> i64 {
    use ElemType::*;
    match ty.innermost().elem() {
        BF16 => 4,
        F8E4M3FN | F8E4M3FNUZ | F8E5M2 | F8E5M2FNUZ => 9,
        U4 | I4 => 10,
        F4E2M1 => 11,
        F8E8M0 => 12,
        U2 | I2 => 13,
        F6E2M3 | F6E3M2 => 14,
        _ => 1,
    }
}
