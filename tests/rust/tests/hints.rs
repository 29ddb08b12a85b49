//! A hint or a piece of advice is never the reason for a failure.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use subgraft::{
    Backend, Graph, HookError, LazyGraph, Model, NodeView, Options, Reason, Settings, SubgraphProperty,
};

/// Two properties, of which the second needs the first to have finished.
struct Relay;

struct Leg {
    is_first: bool,
    handed_over: Arc<AtomicBool>,
}

impl Backend for Relay {
    fn name(&self) -> &str {
        "relay"
    }

    fn properties(&self, _: &Options) -> Result<Vec<Box<dyn SubgraphProperty>>, HookError> {
        let handed_over = Arc::<AtomicBool>::default();
        let leg = |is_first| Box::new(Leg { is_first, handed_over: handed_over.clone() });
        Ok(vec![leg(true), leg(false)])
    }
}

impl SubgraphProperty for Leg {
    fn pre_partition(&mut self, _: &Graph) -> Result<(), HookError> {
        let may_start = self.is_first || self.handed_over.load(Ordering::Relaxed);
        if may_start { Ok(()) } else { Err("too early".into()) }
    }

    fn supports(&self, _: NodeView<'_>) -> Result<(), Reason> {
        if self.is_first { Ok(()) } else { Err(Reason::UNSUPPORTED_OPERATOR) }
    }

    fn post_partition(&mut self, _: LazyGraph<'_>) -> Result<(), HookError> {
        self.handed_over.store(true, Ordering::Relaxed);
        Ok(())
    }
}

#[test]
fn a_backend_that_cannot_be_planned_is_still_committed() {
    let model: Model =
        subgraft::format::onnx::read(concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/residual.onnx"))
            .unwrap();
    let backends: [Arc<dyn Backend>; 1] = [Arc::new(Relay)];
    let settings = Settings::default();

    let (partitioned, hint) =
        subgraft::report::partition_with_hint(model.clone(), &backends, &settings).unwrap();
    assert_eq!((partitioned.partitions().count(), hint), (1, None));

    let (partitioned, report) = subgraft::report::explain(model, &backends, &settings).unwrap();
    assert_eq!((partitioned.partitions().count(), report.advice.len()), (1, 0));
}
