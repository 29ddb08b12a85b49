//! The process in which the provider runs.

use std::collections::HashMap;
use std::path::Path;
use std::process;

use subgraft::HookError;
use subgraft::runtime::{Array, Kernel};
use subgraft_backends::onnxruntime::{Provider, Stored};

use super::protocol::{Layout, Question, Reply, Start, Task};
use crate::run::run_kernel;
use crate::{OnnxRuntime, child};

/// Does the tasks that arrive on standard input, until that closes.
#[doc(hidden)]
pub fn serve() -> ! {
    let mut server = Server::default();
    for (task, blobs) in child::tasks() {
        if let Err(error) = server.answer(task, &blobs) {
            child::reply(&Reply::Failed(error.to_string()), &[]);
        }
    }
    process::exit(0)
}

#[derive(Default)]
struct Server {
    provider: Option<Provider>,
    kept: HashMap<u64, Box<dyn Kernel>>,
}

impl Server {
    fn answer(&mut self, task: Task, blobs: &[Vec<u8>]) -> Result<(), HookError> {
        let reply = match task {
            Task::Start(Start { provider, onnxruntime, options }) => {
                let host = OnnxRuntime { library: onnxruntime.map(Into::into), ..OnnxRuntime::default() };
                self.provider = Some(Provider::load(&host, provider.as_ref(), options)?);
                Reply::Done
            }
            Task::With(question, Some(path)) => self.work_on(Stored::File(Path::new(&path)), question)?,
            Task::With(question, None) => self.work_on(Stored::Memory(&blobs[0]), question)?,
            Task::Run { key, inputs, outputs } => match self.kept.get(&key) {
                Some(kernel) => return run(&**kernel, &inputs, blobs, outputs),
                None => Reply::NotKept,
            },
        };
        child::reply(&reply, &[]);
        Ok(())
    }

    fn work_on(&mut self, model: Stored<'_>, question: Question) -> Result<Reply, HookError> {
        let provider = self.provider.as_mut().ok_or("no provider is loaded")?;
        provider.take_log();
        let assigned = |assignment| Reply::Assigned(assignment, provider.take_log());
        Ok(match question {
            Question::Assign => assigned(provider.assign(model)?),
            Question::Glance => provider.glance(model)?.map_or(Reply::WouldCompile, assigned),
            Question::GlanceUnderAlias => provider.glance_under_alias(model).map(|()| Reply::Done)?,
            Question::LoadOnHost => provider.load_on_host(model).map(|()| Reply::Done)?,
            Question::Save(path) => provider.save(model, path.as_ref()).map(|()| Reply::Done)?,
            Question::Keep(key) => {
                self.kept.insert(key, provider.kernel(model)?);
                Reply::Done
            }
        })
    }
}

fn run(kernel: &dyn Kernel, layouts: &[Layout], blobs: &[Vec<u8>], count: usize) -> Result<(), HookError> {
    let mut inputs = vec![Array::default(); layouts.len()];
    for ((input, layout), blob) in inputs.iter_mut().zip(layouts).zip(blobs) {
        layout.unpack(blob, |elem, dims| input.write(elem, dims))?;
    }
    let outputs = run_kernel(kernel, &inputs, count)?;
    let views = outputs.iter().map(Array::view).collect::<Result<Vec<_>, _>>()?;
    let (layouts, blobs) = Layout::pack(&views)?;
    child::reply(&Reply::Outputs(layouts), &blobs);
    Ok(())
}
