//! Tests that need something from outside show as ignored unless a variable says where it is.

fn main() {
    for (variable, flag) in [("PLIMSOLL_VECTORS", "has_vectors"), ("PLIMSOLL_CHROMEDRIVER", "has_browser")] {
        println!("cargo::rerun-if-env-changed={variable}");
        println!("cargo::rustc-check-cfg=cfg({flag})");
        if std::env::var_os(variable).is_some() {
            println!("cargo::rustc-cfg={flag}");
        }
    }
}
