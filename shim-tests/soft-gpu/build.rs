//! Keeps the GPU's thread away from the loader's lock, which a program holds while a library's
//! constructor uses the GPU inside `dlopen`.

fn main() {
    // This glibc function takes that lock. Its reference is weak, and without it the standard
    // library runs the destructors of thread-locals through pthread keys.
    println!("cargo::rustc-link-arg-cdylib=-Wl,--wrap=__cxa_thread_atexit_impl");
}
