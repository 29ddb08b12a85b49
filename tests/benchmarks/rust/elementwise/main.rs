//! The `elementwise` backend against fully optimised ONNX Runtime, on regions of real models.
//!
//! `cargo bench --bench elementwise -- DIR...` reads each `NAME.onnx` and `NAME.inputs.npz` there, and needs
//! `ORT_DYLIB_PATH`. Both sides get static shapes, aligned inputs and outputs that are already allocated.

mod regions;

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ort::environment::Environment;
use ort::memory::Allocator;
use ort::session::Session;
use ort::session::builder::GraphOptimizationLevel;
use ort::value::Tensor;
use subgraft::Settings;
use subgraft::format::onnx;
use subgraft::runtime::Array;
use subgraft_backends::elementwise::Elementwise;
use subgraft_backends::onnxruntime::OnnxRuntime;

use regions::Region;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Elements in a region's largest result; none for the size that it has in its model.
const SIZES: [(&str, Option<i64>); 3] = [("small", Some(1 << 12)), ("own", None), ("large", Some(1 << 21))];
const THREADS: [usize; 2] = [1, 2];
/// For the geometric mean of each column.
const TARGET: f64 = 2.0;
/// For each cell.
const FLOOR: f64 = 1.0;
const TIME_FOR_EACH: Duration = Duration::from_millis(40);

fn main() -> Result<()> {
    let library = std::env::var("ORT_DYLIB_PATH").map_err(|cause| format!("ORT_DYLIB_PATH: {cause}"))?;
    let environment = ort::init_from(library)?.with_telemetry(false).build()?;
    let mut paths = Vec::<PathBuf>::new();
    for directory in std::env::args().skip(1).filter(|it| it != "--bench") {
        paths.extend(std::fs::read_dir(directory)?.flatten().map(|entry| entry.path()));
    }
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "onnx"));
    paths.sort();
    if paths.is_empty() {
        return Err("name a directory of models".into());
    }

    let columns = Vec::from_iter(THREADS.iter().flat_map(|&threads| SIZES.map(|size| (threads, size))));
    let heads: String =
        columns.iter().map(|(threads, (size, _))| format!(" {size}, {threads} thr. |")).collect();
    println!("| Model | Region |{heads}\n|---|---|{}", "--:|".repeat(columns.len()));
    let mut seen = HashSet::new();
    let mut ratios = vec![Vec::new(); columns.len()];
    for path in paths {
        for region in regions::of(&path, &environment)?.iter().filter(|it| seen.insert(it.signature())) {
            print!("| {} | {} |", path.file_stem().unwrap_or_default().display(), region.operators());
            for (&(threads, (_, elements)), column) in columns.iter().zip(&mut ratios) {
                let Some(region) = region.resized(elements)? else {
                    print!(" |");
                    continue;
                };
                let (time, outputs) = ours(&region, threads)?;
                let ratio = theirs(&region, threads, &outputs, &environment)?.div_duration_f64(time);
                print!(" {ratio:.2}x ({time:.1?}) |");
                column.push(ratio);
            }
            println!();
        }
    }
    let mean = |column: &Vec<f64>| (column.iter().map(|it| it.ln()).sum::<f64>() / column.len() as f64).exp();
    let cells: String = ratios.iter().map(|it| format!(" {:.2}x of {} |", mean(it), it.len())).collect();
    println!("| Geometric mean | |{cells}");
    let slower = ratios.iter().flatten().filter(|&&ratio| ratio < FLOOR).count();
    if slower > 0 || ratios.iter().any(|column| mean(column) < TARGET) {
        return Err(format!("each mean should reach {TARGET}x, and no cell be slower: {slower} are").into());
    }
    Ok(())
}

fn ours(region: &Region, threads: usize) -> Result<(Duration, Vec<Array>)> {
    let mut settings = Settings::default();
    settings.options.insert("threads".into(), threads.to_string());
    let program = subgraft::lower(region.model.clone(), &[Arc::new(Elementwise)], &settings)?;
    assert!(program.calls().iter().all(|call| call.kernel.is_some()));
    let executable = program.load(&OnnxRuntime::default())?;
    let inputs = Vec::from_iter(region.inputs.iter().map(|it| it.view().ok()));
    let mut runner = executable.runner()?;
    let time = best(|| Ok(runner.run(&inputs)?))?;
    let outputs = (0..region.model.graph().outputs().len()).map(|it| Ok(runner.output(it)?.to_array()?));
    Ok((time, outputs.collect::<Result<_>>()?))
}

/// Also checks `ours`. The session ends here, so that its threads do not spin while ours are timed.
fn theirs(region: &Region, threads: usize, ours: &[Array], environment: &Environment) -> Result<Duration> {
    let builder = Session::builder(environment)?.with_optimization_level(GraphOptimizationLevel::All);
    let builder = builder.map_err(<ort::Error>::from)?.with_intra_threads(threads);
    let mut session =
        builder.map_err(<ort::Error>::from)?.commit_from_memory(&onnx::to_bytes(&region.model)?)?;
    let (graph, allocator, mut binding) =
        (region.model.graph(), Allocator::default(), session.create_binding()?);
    for (input, array) in graph.inputs().zip(&region.inputs) {
        binding.bind_input(input.name(), &regions::feed(array.view()?)?)?;
    }
    for (output, array) in graph.outputs().zip(ours) {
        binding.bind_output(output.name(), Tensor::<f32>::new(&allocator, array.view()?.dims().to_vec())?)?;
    }
    let results = session.run_binding(&binding)?;
    for (output, array) in graph.outputs().zip(ours) {
        let pairs = results[output.name()]
            .try_extract_tensor::<f32>()?
            .1
            .iter()
            .zip(array.view()?.elements::<f32>()?);
        for (&x, &y) in pairs {
            let agree = x == y || x.is_nan() && y.is_nan() || (x - y).abs() <= 1e-4 * (1.0 + x.abs());
            assert!(agree, "{output} is {y}, not {x}");
        }
    }
    drop(results);
    // The C call alone, without the wrapper's work of collecting the outputs.
    let (run, session, binding) =
        (ort::api().RunWithBinding, ort::AsPointer::ptr(&session), ort::AsPointer::ptr(&binding));
    best(|| {
        // SAFETY: the session and its binding are alive, and run options may be null.
        let status = unsafe { run(session.cast_mut(), std::ptr::null(), binding) };
        if status.0.is_null() { Ok(()) } else { Err("ONNX Runtime failed".into()) }
    })
}

/// The best time for one run. Short runs are timed in batches, which hides the cost of the clock.
fn best(mut run: impl FnMut() -> Result<()>) -> Result<Duration> {
    run()?;
    let (begun, mut best, mut batch) = (Instant::now(), Duration::MAX, 1);
    for round in 0.. {
        let start = Instant::now();
        (0..batch).try_for_each(|_| run())?;
        best = best.min(start.elapsed() / batch);
        batch = if best < Duration::from_micros(20) { 16 } else { 1 };
        if round >= 5 && begun.elapsed() > TIME_FOR_EACH {
            break;
        }
    }
    Ok(best)
}
