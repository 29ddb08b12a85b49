//! Threads that outlive a run. General pools allocate to queue a job; this one holds one job, by reference.

use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError, RwLock, Weak};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use subgraft::HookError;
use subgraft::adapter::{carry_panic, caught};
use subgraft::runtime::Workers;

use super::stock::Stock;

/// How long a thread polls before it sleeps, since waking takes longer than many a job.
const PATIENCE: Duration = Duration::from_micros(50);

type Job<'a> = &'a (dyn Fn() + Sync);

/// Runs `job` on `workers`, and fails if any call of it panics, since that call leaves its share undone.
///
/// The panic is caught inside the job, so it neither ends a worker nor depends on whose the workers are.
pub(super) fn spread(workers: &dyn Workers, threads: usize, job: Job<'_>) -> Result<(), HookError> {
    let spread = || {
        carry_panic(job, |job| workers.run(threads, job));
        Ok(())
    };
    Ok(caught("a worker panicked", spread)?)
}

pub(super) struct Pool {
    pub(super) threads: usize,
    pub(super) stock: Stock,
    board: Arc<Board>,
    /// Started by the first job, and locked for the length of each.
    workers: Mutex<Vec<JoinHandle<()>>>,
}

#[derive(Default)]
struct Board {
    /// A worker holds a read lock while it runs the job, so taking the job down waits for all of them.
    job: RwLock<Option<Job<'static>>>,
    posts: AtomicUsize,
    is_closed: AtomicBool,
}

impl Pool {
    /// The pool that all kernels with this limit share. It ends with the last of them.
    pub(super) fn shared(threads: Option<NonZeroUsize>) -> Arc<Self> {
        static POOLS: Mutex<Vec<Weak<Pool>>> = Mutex::new(Vec::new());
        static PROCESSORS: OnceLock<usize> = OnceLock::new();
        let processors =
            || *PROCESSORS.get_or_init(|| thread::available_parallelism().map_or(1, usize::from));
        let threads = threads.map_or_else(processors, usize::from);
        let mut pools = POOLS.lock().unwrap_or_else(PoisonError::into_inner);
        pools.retain(|pool| pool.strong_count() > 0);
        pools.iter().filter_map(Weak::upgrade).find(|pool| pool.threads == threads).unwrap_or_else(|| {
            let pool = Arc::new(Self {
                threads,
                stock: Stock::default(),
                board: Arc::default(),
                workers: Mutex::default(),
            });
            pools.push(Arc::downgrade(&pool));
            pool
        })
    }
}

impl Workers for Pool {
    /// Runs `job` on this thread, and on each worker that gets to it in time, waking enough of them to make
    /// `threads`. So one call must be able to do all the work, as it does while the pool is busy.
    fn run(&self, threads: usize, job: Job<'_>) {
        let wanted = threads.min(self.threads) - 1;
        let Some(Ok(mut workers)) = (wanted > 0).then(|| self.workers.try_lock()) else { return job() };
        while workers.len() < wanted {
            let (board, (started, has_started)) = (self.board.clone(), std::sync::mpsc::sync_channel(1));
            let serve = move || started.send(()).map_or((), |()| board.serve());
            let Ok(worker) = thread::Builder::new().name("elementwise".into()).spawn(serve) else { break };
            // A thread allocates as it starts, which must not spill into a later run.
            workers.extend(has_started.recv().map(|()| worker));
        }
        let _posted = Posted(&self.board);
        // SAFETY: `_posted` takes the job down, even in a panic, before its borrow ends.
        self.board.set(Some(unsafe { std::mem::transmute::<Job<'_>, Job<'static>>(job) }));
        self.board.posts.fetch_add(1, Ordering::Release);
        for worker in workers.iter().take(wanted) {
            worker.thread().unpark();
        }
        job();
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.board.is_closed.store(true, Ordering::Release);
        for worker in self.workers.get_mut().unwrap_or_else(PoisonError::into_inner).drain(..) {
            worker.thread().unpark();
            drop(worker.join());
        }
    }
}

impl Board {
    fn set(&self, job: Option<Job<'static>>) {
        let lock = poll(|| self.job.try_write().ok());
        *lock.unwrap_or_else(|| self.job.write().unwrap_or_else(PoisonError::into_inner)) = job;
    }

    fn serve(&self) {
        let mut seen = 0;
        while !self.is_closed.load(Ordering::Acquire) {
            match poll(|| Some(self.posts.load(Ordering::Acquire)).filter(|&posts| posts != seen)) {
                None => thread::park(),
                Some(posts) => {
                    seen = posts;
                    let posted = self.job.read().unwrap_or_else(PoisonError::into_inner);
                    posted.inspect(|job| job());
                }
            }
        }
    }
}

struct Posted<'a>(&'a Board);

impl Drop for Posted<'_> {
    fn drop(&mut self) {
        self.0.set(None);
    }
}

fn poll<T>(attempt: impl Fn() -> Option<T>) -> Option<T> {
    attempt().or_else(|| {
        let start = Instant::now();
        std::iter::repeat_with(std::hint::spin_loop)
            .take_while(|()| start.elapsed() < PATIENCE)
            .find_map(|()| attempt())
    })
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use super::*;

    /// Workers that never look at how their threads ended.
    struct Careless;

    impl Workers for Careless {
        fn run(&self, _: usize, job: Job<'_>) {
            thread::scope(|scope| {
                let worker = scope.spawn(job);
                job();
                drop(worker.join());
            });
        }
    }

    #[test]
    fn a_panic_on_another_thread_is_an_error_and_the_workers_go_on() {
        let pool = Pool::shared(NonZeroUsize::new(2));
        let caller = thread::current().id();
        let both_have_come = Barrier::new(2);
        for workers in [&*pool as &dyn Workers, &Careless] {
            let outcome = spread(workers, 2, &|| {
                both_have_come.wait();
                assert!(thread::current().id() == caller, "out of range");
            });
            assert_eq!(outcome.unwrap_err().to_string(), "a worker panicked: out of range");
            spread(workers, 2, &|| _ = both_have_come.wait()).unwrap();
        }
    }
}
