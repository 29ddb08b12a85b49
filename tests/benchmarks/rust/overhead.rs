//! What the runtime itself costs: lowering and running a graph of many partitions whose kernels do nothing.

use std::time::Instant;

use subgraft::runtime::{Array, Host, Input, Kernel, Output};
use subgraft::{HookError, Model, NodeView, Reason, Settings, SubgraphProperty};
use subgraft_tests::synthetic::Family;

#[derive(Clone)]
struct Idle;

impl SubgraphProperty for Idle {
    fn supports(&self, _: NodeView<'_>) -> Result<(), Reason> {
        Ok(())
    }
}

impl Kernel for Idle {
    fn run(&self, _: &[Input<'_>], outputs: &mut [Output<'_>]) -> Result<(), HookError> {
        for output in outputs {
            let (elem, dims) = output.planned_type().ok_or("the graph is static")?;
            output.write_bytes(elem, dims)?;
        }
        Ok(())
    }
}

impl Host for Idle {
    fn compile(&self, _: Model) -> Result<Box<dyn Kernel>, HookError> {
        Err("every node has a kernel".into())
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!(
        "| Graph | Calls | Lowering, a call | Running, a call | Running, an instruction | Arena over peak |"
    );
    println!("|---|--:|--:|--:|--:|--:|");
    for (family, nodes) in Family::ALL.into_iter().flat_map(|family| [(family, 1_000), (family, 100_000)]) {
        let (model, mut settings) = (Model::from(family.graph(nodes)), Settings::default());
        settings.max_nodes = Some(1);
        let zeros = |input: subgraft::ValueView<'_>| {
            let dims: Vec<_> =
                input.ty().dims().into_iter().flatten().filter_map(|dim| dim.fixed()).collect();
            Array::new(&dims, &vec![0f32; dims.iter().product::<i64>() as usize])
        };
        let arrays = model.graph().inputs().map(zeros).collect::<Result<Vec<_>, _>>()?;
        let inputs: Vec<_> = arrays.iter().map(|array| array.view().ok()).collect();

        let start = Instant::now();
        let backends = [subgraft::backend_with_kernels("idle", Idle, |_| Ok(Idle))];
        let executable = subgraft::lower(model, &backends, &settings)?.load(&Idle)?;
        let lowering = start.elapsed();
        let mut runner = executable.runner()?;
        let mut best = std::time::Duration::MAX;
        for _ in 0..20 {
            let start = Instant::now();
            runner.run(&inputs)?;
            best = best.min(start.elapsed());
        }
        let program = executable.program();
        let (calls, instructions) = (program.calls().len() as u32, program.instructions().len() as u32);
        let waste = program.memory().arena_bytes() as f64 / program.memory().peak_live_bytes() as f64 - 1.;
        let times = [lowering / calls, best / calls, best / instructions]
            .map(|time| format!("{time:.1?}"))
            .join(" | ");
        println!("| {} | {calls} | {times} | {:.1}% |", family.name(), waste * 100.);
    }
    Ok(())
}
