//! Putting off Ctrl-C until the drafts are gone.
//!
//! The handler only takes note of a signal. Long work asks for that note between blocks and fails, which
//! drops its drafts as any failure does. The last hold to go sends the signal again.

use std::io;
use std::sync::atomic::{AtomicI32, Ordering};
use std::sync::{Mutex, PoisonError};

static HOLDS: Mutex<usize> = Mutex::new(0);
/// The signal that was put off, or zero.
static PENDING: AtomicI32 = AtomicI32::new(0);

/// While one is alive, a signal that asks the process to end waits. Drop it after the files that it covers.
///
/// A signal that the program handles or ignores is left to the program.
#[derive(Debug)]
pub struct SignalHold(());

impl SignalHold {
    /// Starts to put signals off.
    pub fn begin() -> Self {
        let mut holds = HOLDS.lock().unwrap_or_else(PoisonError::into_inner);
        #[cfg(unix)]
        if *holds == 0 {
            unix::catch();
        }
        *holds += 1;
        Self(())
    }

    /// Fails if a signal is waiting.
    pub fn check() -> io::Result<()> {
        match PENDING.load(Ordering::SeqCst) {
            0 => Ok(()),
            // Not of the kind `Interrupted`, which writers retry.
            _ => Err(io::Error::other("interrupted by a signal")),
        }
    }
}

impl Drop for SignalHold {
    fn drop(&mut self) {
        let mut holds = HOLDS.lock().unwrap_or_else(PoisonError::into_inner);
        *holds -= 1;
        #[cfg(unix)]
        if *holds == 0 {
            unix::release();
        }
    }
}

/// Signal libraries install their handlers for good, which a library in someone else's process must not do.
#[cfg(unix)]
mod unix {
    use std::sync::atomic::{AtomicU32, Ordering};
    use std::{mem, process, ptr};

    use libc::{SIG_DFL, c_int, sighandler_t};

    use super::PENDING;

    const SIGNALS: [c_int; 4] = [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT];

    /// The process that installed the handler. A forked child inherits that, but has no drafts to wait for.
    static HOLDER: AtomicU32 = AtomicU32::new(0);

    pub(super) fn catch() {
        HOLDER.store(process::id(), Ordering::SeqCst);
        swap_handlers(SIG_DFL, handler());
    }

    pub(super) fn release() {
        swap_handlers(handler(), SIG_DFL);
        match PENDING.swap(0, Ordering::SeqCst) {
            0 => {}
            signal => send(signal),
        }
    }

    fn handler() -> sighandler_t {
        take_note as extern "C" fn(c_int) as sighandler_t
    }

    extern "C" fn take_note(signal: c_int) {
        if HOLDER.load(Ordering::SeqCst) == process::id() {
            PENDING.store(signal, Ordering::SeqCst);
        } else {
            swap_handlers(handler(), SIG_DFL);
            send(signal);
        }
    }

    fn swap_handlers(old: sighandler_t, new: sighandler_t) {
        for signal in SIGNALS {
            // SAFETY: zeros are a valid `sigaction`, and `take_note` calls only what a handler may.
            unsafe {
                let mut action: libc::sigaction = mem::zeroed();
                if libc::sigaction(signal, ptr::null(), &mut action) == 0 && action.sa_sigaction == old {
                    action.sa_sigaction = new;
                    action.sa_flags = libc::SA_RESTART;
                    libc::sigaction(signal, &action, ptr::null_mut());
                }
            }
        }
    }

    fn send(signal: c_int) {
        // SAFETY: neither call takes a pointer.
        unsafe { libc::kill(libc::getpid(), signal) };
    }
}
