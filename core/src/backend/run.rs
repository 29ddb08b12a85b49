//! Running backends over a model.

use std::rc::Rc;
use std::sync::Arc;

use super::Backend;
use crate::bridge::Bridge;
use crate::graph::{Graph, Model};
use crate::infer::infer;
use crate::partition::{Error, Partitioned, Pass, Settings, partition_model};

/// Cuts `model` into the parts that `backends` take, in priority order, and fuses each into one node.
pub fn partition(
    model: Model,
    backends: &[Arc<dyn Backend>],
    settings: &Settings,
) -> Result<Partitioned, Error> {
    Ok(Run::new(model, backends, settings)?.best(|_| ())?.0)
}

/// A model that is ready for its backends. A clone can be partitioned in another way.
#[derive(Clone)]
pub(crate) struct Run<'a> {
    model: Model,
    backends: &'a [Arc<dyn Backend>],
    settings: &'a Settings,
}

impl<'a> Run<'a> {
    pub(crate) fn new(
        mut model: Model,
        backends: &'a [Arc<dyn Backend>],
        settings: &'a Settings,
    ) -> Result<Self, Error> {
        if has_fused_nodes(model.graph()) {
            return Err(Error::AlreadyPartitioned);
        }
        for (index, backend) in backends.iter().enumerate() {
            check_backend_name(backend.name())?;
            if backends[..index].iter().any(|earlier| earlier.name() == backend.name()) {
                return Err(Error::RepeatedName(backend.name().into()));
            }
        }
        if settings.infer {
            infer(&mut model);
        }
        Ok(Self { model, backends, settings })
    }

    /// The result that the settings ask for. `equip` is shown the passes of each attempt first, and what it
    /// gave for the one that is kept is returned too.
    pub(crate) fn best<T>(self, equip: impl Fn(&mut [Pass]) -> T) -> Result<(Partitioned, T), Error> {
        if !(self.settings.bridge && self.can_bridge()) {
            return self.once(equip);
        }
        // Rewrites are chosen by levels alone. Limits, reviews and other backends may undo the gain, so both
        // results are made, and the bridged one must earn its place.
        let plain = self.clone().once(&equip)?;
        let count = plain.0.partitions().count();
        let mut kept = self.bridged(&plain.0, &equip)?.unwrap_or(plain);
        kept.0.unbridged = Some(count);
        Ok(kept)
    }

    /// The number of partitions that bridging would give, if it is off. `plain` is the result without it.
    pub(crate) fn bridged_count(self, plain: &Partitioned) -> Option<usize> {
        if self.settings.bridge {
            return None;
        }
        // A failure is not the user's concern: they did not ask for this attempt.
        let bridged = self.bridged(plain, |_| ()).ok()?;
        Some(bridged.as_ref().map_or(plain, |(bridged, ())| bridged).partitions().count())
    }

    fn can_bridge(&self) -> bool {
        self.settings.infer && self.model.is_onnx()
    }

    /// The result with bridging, if that has fewer partitions than `plain`.
    fn bridged<T>(
        mut self,
        plain: &Partitioned,
        equip: impl Fn(&mut [Pass]) -> T,
    ) -> Result<Option<(Partitioned, T)>, Error> {
        let count = plain.partitions().count();
        if count <= 1 || !self.can_bridge() {
            return Ok(None);
        }
        let bridge = Rc::new(Bridge::prepare(&mut self.model));
        let bridged = self.once(|passes| {
            for pass in &mut *passes {
                let bridge = bridge.clone();
                pass.rewriter = Some(Box::new(move |graph, oracle| bridge.rewrite(graph, oracle)));
            }
            equip(passes)
        })?;
        Ok(Some(bridged).filter(|(bridged, _)| bridged.partitions().count() < count))
    }

    fn once<T>(self, equip: impl Fn(&mut [Pass]) -> T) -> Result<(Partitioned, T), Error> {
        let mut passes = passes(self.backends, self.settings)?;
        let equipment = equip(&mut passes);
        let names = self.backends.iter().map(|backend| backend.name().to_owned()).collect();
        Ok((partition_model(self.model, names, &mut passes, self.settings)?, equipment))
    }
}

fn has_fused_nodes(graph: &Graph) -> bool {
    graph.nodes().any(|node| {
        node.fusion().is_some()
            || (node.has_bodies() && node.bodies().any(|body| has_fused_nodes(body.graph)))
    })
}

/// A pass for each property of each backend.
fn passes(backends: &[Arc<dyn Backend>], settings: &Settings) -> Result<Vec<Pass>, Error> {
    let mut passes = Vec::new();
    for (index, backend) in backends.iter().enumerate() {
        let name = backend.name();
        let properties =
            backend.properties(&settings.options).map_err(|e| Error::hook(name, "properties", e))?;
        passes.extend(properties.into_iter().map(|property| Pass::new(index, name, property)));
    }
    Ok(passes)
}

/// Checks that `name` can be a [backend's](Backend::name).
pub fn check_backend_name(name: &str) -> Result<(), Error> {
    let is_valid = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c));
    if is_valid { Ok(()) } else { Err(Error::BadName(name.into())) }
}
