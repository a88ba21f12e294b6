fn main() {
    println!("cargo::rerun-if-changed=layout.ld");
    println!("cargo::rustc-link-arg-bin=ebbway=-T{}/layout.ld", env!("CARGO_MANIFEST_DIR"));
}
