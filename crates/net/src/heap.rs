//! Giving freed memory back to the system.
#![allow(unsafe_code)]

/// By itself glibc returns only what is free at the end of a heap, so one lasting allocation keeps
/// all that a surge has left before it. This returns every free page. It locks each heap in turn.
pub fn release_free_pages() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes no pointer, and touches only memory that is free.
    unsafe {
        libc::malloc_trim(0);
    }
}
