//! Fills the gaps in malloc's heaps before a fork.
//!
//! A heap that has been used is full of small gaps. A fork that allocates in one gets its own copy of the whole page,
//! and so does each other fork. With the gaps filled once, in memory that stays shared, forks allocate densely in new
//! pages. glibc serves a request from the smallest gap that fits, so asking for each size in turn finds them.

/// glibc adds this to each request.
const CHUNK_HEADER: usize = 8;
/// This many blocks side by side come from the heap's end, or from a gap that is too large to matter.
const DENSE_RUN: usize = 16;
/// A block above the user's `MALLOC_MMAP_THRESHOLD_` that fits no gap gets pages of its own, and begins here in the first.
const MAPPED_OFFSET: usize = 16;
const SMALLEST_PAGE: usize = 4096;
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
        let is_new_memory = block == last + size || block % SMALLEST_PAGE == MAPPED_OFFSET;
        (last, run) = (block, if is_new_memory { run + 1 } else { 1 });
        if run == DENSE_RUN {
            return;
        }
    }
}
