//! Tells the compiler which Ruby it builds for, as in `cfg(ruby_gte_3_3)`.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    // Otherwise any new file here, such as one that `gem install` writes, has the crate compiled again.
    println!("cargo::rerun-if-changed=build.rs");
    rb_sys_env::load()?.print_cargo_rustc_cfg();
    Ok(())
}
