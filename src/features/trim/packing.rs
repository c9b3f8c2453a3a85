//! Fills the gaps in malloc's heaps before a fork.
//!
//! A heap that has been used is full of small gaps. A fork that allocates in one gets its own copy of the whole page,
//! and so does each other fork. With the gaps filled once, in memory that stays shared, forks allocate densely in new
//! pages. glibc serves a request from the smallest gap that fits, so asking for each size in turn finds them.

/// glibc adds this to each request.
const CHUNK_HEADER: usize = 8;
/// This many blocks side by side come from the heap's end, or from a gap that is too large to matter.
const DENSE_RUN: usize = 16;
/// Of each size, in case another thread keeps breaking the runs.
const MOST_BLOCKS: usize = 200_000;

/// The calling thread's arena, and this many more. A new thread gets an arena that no living thread has, if there is one.
pub(super) fn pack_arenas(others: usize) {
    let (large, small) = ((10..=15).rev().map(|power| 1 << power), (2..64).rev().map(|steps| steps * 16));
    large.chain(small).for_each(fill_gaps);
    if others > 0 {
        // Without the thread, forks only share less.
        let _ = std::thread::Builder::new().spawn(move || pack_arenas(others - 1)).map(|thread| thread.join());
    }
}

fn fill_gaps(size: usize) {
    let (mut last, mut run) = (0, 0);
    for _ in 0..MOST_BLOCKS {
        let block = std::hint::black_box(Vec::<u8>::with_capacity(size - CHUNK_HEADER)).leak().as_ptr().addr();
        (last, run) = (block, if block == last + size { run + 1 } else { 1 });
        if run == DENSE_RUN {
            return;
        }
    }
}
