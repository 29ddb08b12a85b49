//! `time_groupings MODEL OPERATOR...` prints each grouping's name, partitions and seconds, a line each.

use subgraft::{Grouping, NodeView, Reason, Settings, SubgraphProperty};
use subgraft_tests::modes::Mode;
use subgraft_tests::timing::best;

#[derive(Clone)]
struct Listed {
    mode: Mode,
    ops: Vec<String>,
}

impl SubgraphProperty for Listed {
    fn supports(&self, node: NodeView<'_>) -> Result<(), Reason> {
        self.ops.iter().any(|op| op == node.op().name()).then_some(()).ok_or(Reason::UNSUPPORTED_OPERATOR)
    }

    fn grouping(&self) -> Grouping {
        self.mode.grouping()
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut arguments = std::env::args().skip(1);
    let model = subgraft::format::onnx::read(arguments.next().ok_or("give a model and operators")?)?;
    let (ops, settings) = (Vec::from_iter(arguments), Settings::default());
    for mode in [Mode::Connected, Mode::Selector, Mode::Patterns] {
        let backends = [subgraft::backend("npu", Listed { mode, ops: ops.clone() })];
        let partition = |model| subgraft::partition(model, &backends, &settings);
        let partitions = partition(model.clone())?.partitions().count();
        println!("{mode:?} {partitions} {}", best(3, || model.clone(), partition).as_secs_f64());
    }
    Ok(())
}
