//! The code that registers images makes the calls that stock's makes.

use crate::support::*;

/// One entry of each type that a compiler can emit without the runtime's headers.
const EVERY_TYPE: &str = r#"
template <class T, int Dimensions> struct __attribute__((device_builtin_surface_type)) surface { int a; };
template <class T, int Dimensions, int Mode> struct __attribute__((device_builtin_texture_type)) texture { int a; };
surface<void, 2> plane;
texture<float, 3, 1> volume;
texture<float, 1, 0> line;
__device__ int counter;
__constant__ float weights[8];
__attribute__((managed)) int shared = 7;
__global__ void k(int *p) { *p = counter + weights[*p] + shared; }
int main() { k<<<1, 1>>>(0); }
"#;

#[test]
fn each_type_of_entry_is_registered_as_stock_registers_it_on_each_host() {
    for (host, emulator) in
        [("x86_64", "env"), ("aarch64", "qemu-aarch64-static -L /usr/aarch64-linux-gnu")]
    {
        let mut project = Project::new("hip22");
        let target = format!("--target={host}-linux-gnu");
        project.config.flags += &format!(" {target} -nostdlib++");
        project.run(&format!(
            "clang-22 {target} -fuse-ld=lld -shared -fPIC {SUPPORT}/recorder.c -o ../librecorder.so"
        ));
        project.build("a.cu", EVERY_TYPE);
        project.link("a.o -Wl,-rpath,.. -o app").quietly();
        project.stock("a.o -Wl,-rpath,.. -o stock").passes();
        let calls = project.run(&format!("{emulator} ./app"));
        assert_eq!(calls, project.run(&format!("{emulator} ./stock")), "{host}");
        for call in ["kernel", "variable", "managed", "surface", "texture", "unregister"] {
            assert!(calls.contains(call), "{host}: no {call} in {calls}");
        }
    }
}
