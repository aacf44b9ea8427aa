#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    // In a virtual machine, one fresh huge page can cost as much as a whole hit, so the allocator
    // starts without them. It does so by a flag that the tools that we run must not inherit.
    let _ = rustix::thread::disable_transparent_huge_pages(false);
    offlink::cli::main()
}
