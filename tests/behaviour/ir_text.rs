//! What the parser reads from small texts of IR, and what the renderer makes of them.

use crate::modules::{flags, kernel, units};
use crate::support::*;
use offlink::format::symbols::Visibility::{Default as Visible, Hidden, Protected};
use offlink::format::target::Family;
use offlink::ir::{self, Global, Linkage::*, Shape, Use};

const TYPES: &str = "%\"a weak hidden b\" = type { i32 }\n%\"x constant alias y\" = type { i8 }\n";

#[track_caller]
fn first_global(source: &str) -> Global {
    let (mut summary, _) = ir::parse([TYPES, source].concat().as_bytes());
    assert_eq!(summary.obstacle, None, "{source}");
    summary.globals.remove(0)
}

/// All the units' text, once LLVM has accepted each.
#[track_caller]
fn rendered(project: &Project, sources: &[&str]) -> Result<String, String> {
    let units = units(project, sources).map_err(|refusal| format!("{refusal:?}"))?;
    for unit in &units {
        project.write("unit.ll", unit);
        let output = project.command("llvm-as-22").arg("unit.ll").output().unwrap();
        output.status.success().then_some(()).ok_or(text(&output.stderr))?;
    }
    Ok(units.concat())
}

#[test]
fn linkage_and_visibility_are_read_by_position() {
    for (source, linkage, visibility, is_defined) in [
        ("@g = global i32 0", External, Visible, true),
        ("@g = external hidden global i32", External, Hidden, false),
        ("@g = extern_weak global i32", ExternWeak, Visible, false),
        ("@g = private unnamed_addr constant i32 0", Private, Visible, true),
        ("@g = internal thread_local(localexec) global i32 0", Internal, Visible, true),
        ("@g = available_externally constant i32 0", AvailableExternally, Visible, true),
        ("@g = common dso_local global i32 0", Common, Visible, true),
        ("@g = weak protected addrspace(1) global i32 0", Weak, Protected, true),
        ("@g = weak_odr hidden global i32 0", WeakOdr, Hidden, true),
        ("@g = global %\"a weak hidden b\" zeroinitializer", External, Visible, true),
        ("@\"g = external hidden \" = global i32 0", External, Visible, true),
        ("@g = global [10 x i8] c\" internal \"", External, Visible, true),
        ("@g = global i32 0, section \"a weak b\"", External, Visible, true),
        ("define linkonce void @f() {\n}", LinkOnce, Visible, true),
        ("define linkonce_odr hidden void @f() {\n}", LinkOnceOdr, Hidden, true),
        ("define %\"a weak hidden b\" @f() {\n}", External, Visible, true),
        ("define void @\"a internal protected b\"() {\n}", External, Visible, true),
        ("declare extern_weak hidden void @f()", ExternWeak, Hidden, false),
        ("declare !x !0 hidden void @f()\n!0 = !{}", External, Hidden, false),
    ] {
        let Global { keywords, is_defined: found, .. } = first_global(source);
        let read = (keywords.linkage, keywords.visibility, found);
        assert_eq!(read, (linkage, visibility, is_defined), "{source}");
    }
}

#[test]
fn words_inside_quotes_mean_nothing() {
    type Property = fn(&Global) -> bool;
    let calling = |call: &str| {
        format!("define void @f(ptr %0) {{\n  {call}\n}}\ndeclare void @\"a asm b\"()")
    };
    let with = |attributes| format!("declare void @f() #0\nattributes #0 = {{ {attributes} }}");
    let rows: [(Property, &str, &str); 10] = [
        (|g| g.is_constant, "@g = constant i8 0", "@g = global %\"x constant alias y\" undef"),
        (
            |g| g.shape == Shape::Alias,
            "@g = alias i8, ptr @g",
            "@g = global %\"x constant alias y\" undef",
        ),
        (|g| g.is_placed, "@g = thread_local global i8 0", "@\"a thread_local b\" = global i8 0"),
        (
            |g| g.address_space == 3,
            "@g = addrspace(3) global i8 0",
            "@g = global ptr addrspace(3) null",
        ),
        (
            Global::has_unnamed_addr,
            "declare void @f() unnamed_addr",
            "declare void @\"f() unnamed_addr \"()",
        ),
        (
            |g| g.has_own_section,
            "@g = global i8 0, section \"s\"",
            "@g = global [13 x i8] c\", section s #\"",
        ),
        (
            |g| g.shape == Shape::Kernel,
            "declare amdgpu_kernel void @f()",
            "declare void @\"a amdgpu_kernel b\"()",
        ),
        (|g| g.stands_alone, &with("noinline"), &with("\"a noinline b\"")),
        (
            |g| g.calls_indirectly,
            &calling("call void %0(ptr @\"a asm b\")"),
            &calling("call void @\"a asm b\"()"),
        ),
        (
            |g| g.uses == [(1, Use::Call)],
            &calling("call void @\"a asm b\"()"),
            &calling("call void asm \"@f() %9 #9 !9\", \"\"()"),
        ),
    ];
    for (property, with, without) in rows {
        assert!(property(&first_global(with)), "{with}");
        assert!(!property(&first_global(without)), "{without}");
    }
}

/// Types are renamed and values are not, so LLVM refuses a text in which one is taken for the other.
#[test]
fn numbered_types_are_told_from_numbered_values() {
    let project = Project::new("cpu22");
    let types: String = (0..8).map(|n| format!("%{n} = type {{ i{} }}\n", n + 32)).collect();
    let keeps_numbers = "@all = external global { %0, %1, %2, %3, %4, %5, %6, %7 }\n";
    let rows = [
        ("", "%3 = alloca %0\n%4 = alloca %1, i32 %1\n%5 = alloca inalloca %2"),
        ("", "%3 = load %0, ptr %0\n%4 = load volatile %1, ptr %0\nstore %0 %3, ptr %0"),
        (
            "",
            "%3 = getelementptr %0, ptr %0, i32 %1\n%4 = getelementptr inbounds %1, ptr %3, i32 %1\n\
              %5 = getelementptr nuw %2, ptr %4\n%6 = getelementptr nusw %3, ptr %5",
        ),
        (
            "",
            "%3 = alloca [2 x %0]\n%4 = alloca { %0, %1, %2 }\n%5 = alloca <{ %0, [1 x { %1, %2, i8 }] }>",
        ),
        (
            "",
            "%3 = insertvalue %0 poison, i32 %1, 0\n%4 = extractvalue %0 %3, 0\n%5 = freeze %0 %3\n\
              %6 = select i1 true, %0 %3, %0 %5",
        ),
        (
            "",
            "%3 = add i32 %1, %1\n%4 = zext i32 %3 to i64\n%5 = icmp eq i32 %1, %3\n%6 = va_arg ptr %0, %0",
        ),
        (
            "",
            "store atomic i32 %1, ptr %0 release, align 4\n%3 = load atomic i32, ptr %0 unordered, align 4\n\
              %4 = atomicrmw add ptr %0, i32 %1 syncscope(\"agent\") monotonic\n\
              %5 = cmpxchg ptr %0, i32 %1, i32 %3 acq_rel acquire\n%6 = atomicrmw or ptr %0, i32 %1 seq_cst",
        ),
        (
            "",
            "switch i32 %1, label %3 [ i32 0, label %4 ]\n3:\nbr label %4\n4:\n\
              %5 = phi i32 [ %1, %2 ], [ %1, %3 ]\n%6 = phi %0 [ poison, %2 ], [ zeroinitializer, %3 ]",
        ),
        (
            "",
            "store ptr blockaddress(@k, %3), ptr %0\nindirectbr ptr %0, [label %3, label %4]\n3:\nbr label %4\n4:",
        ),
        (
            "",
            "call void %0(ptr %0, i32 %1)\n%3 = call %0 (%1, %2, ...) %0(%1 poison, %2 poison, i32 %1)",
        ),
        (
            "declare %0 @f(%1, i32, %2, %3)",
            "%3 = call %0 @f(%1 poison, i32 %1, %2 poison, %3 poison)",
        ),
        (
            "declare void @f(ptr sret(%0), ptr byval(%1), ptr byref(%2))",
            "call void @f(ptr sret(%0) %0, ptr byval(%1) %0, ptr byref(%2) %0)",
        ),
        (
            "define internal %0 @f(%0 %0, %1 %1) {\nret %0 %0\n}",
            "%3 = call %0 @f(%0 poison, %1 poison)",
        ),
        (
            "declare void @llvm.assume(i1)",
            "call void @llvm.assume(i1 true) [ \"align\"(ptr %0, i32 %1) ]",
        ),
        ("", "call void asm \"\", \"=*m,r\"(ptr elementtype(%0) %0, i32 %1)"),
        ("@g = external global %0\n@h = external constant %1", "store ptr @g, ptr @h"),
        ("@g = global %0 { i32 1 }\n@h = global [1 x %1] [%1 { i33 1 }]", "store ptr @g, ptr @h"),
        ("", "store ptr getelementptr (%0, ptr @all, i32 1), ptr %0"),
        ("%outer = type { %0, %1, i8, [2 x %2], %3 }", "%3 = alloca %outer"),
        (
            "declare i32 @p(...)\ndefine internal void @f(ptr %0) personality ptr @p {\n\
          invoke void %0() to label %2 unwind label %3\n2:\nret void\n3:\n%4 = landingpad %0 cleanup\nresume %0 %4\n}",
            "call void @f(ptr %0)",
        ),
    ];
    let fault = |(globals, body): &(&str, &str)| {
        rendered(&project, &[&format!("{types}{keeps_numbers}{globals}\n{}", kernel(body))]).err()
    };
    assert_eq!(Vec::from_iter(rows.iter().filter_map(fault)), [""; 0]);
}

#[test]
fn named_values_may_be_named_as_types_are() {
    let project = Project::new("cpu22");
    let fault =
        |body: &&str| rendered(&project, &[&format!("%s = type {{ i8 }}\n{}", kernel(body))]).err();
    let bodies = [
        "%value = alloca %s\n%\"a = load @b\" = load %s, ptr %value\nbr label %\"c ; d\"\n\"c ; d\":",
        "%t0 = alloca %s\nstore ptr %t0, ptr %0",
        "%s = alloca %s\nstore ptr %s, ptr %0",
        "%s = alloca %s\n%t0 = alloca %s\nstore ptr %s, ptr %t0",
        "%value = alloca %s\nbr label %s\ns:",
    ];
    assert_eq!(Vec::from_iter(bodies.iter().filter_map(fault)), [""; 0]);
}

#[test]
fn flags_merge_as_in_a_whole_link_but_for_those_of_other_code() {
    let project = Project::new("cpu22");
    let (error, warning, overriding, max, min) = (1, 2, 4, 7, 8);
    for (name, own, other, merged) in [
        ("a", Some((error, 4)), None, Some(4)),
        ("a", None, Some((error, 4)), Some(4)),
        ("a", Some((warning, 1)), Some((warning, 2)), Some(1)),
        ("a", Some((error, 1)), Some((overriding, 2)), Some(2)),
        ("a", Some((max, 1)), Some((max, 2)), Some(2)),
        ("a", Some((min, 2)), Some((min, 1)), Some(1)),
        ("a", Some((min, 2)), None, Some(0)),
        ("PIC Level", Some((min, 2)), None, Some(2)),
        ("Dwarf Version", Some((max, 4)), Some((max, 5)), Some(4)),
        ("frame-pointer", None, Some((max, 2)), None),
        ("EnableSplitLTOUnit", Some((error, 0)), Some((error, 1)), None),
    ] {
        let of = |flag: Option<(u32, u32)>| {
            flags(flag.map(|(how, value)| (how, name, value)).as_slice())
        };
        let unit = units(&project, &[&(kernel("") + &of(own)), &of(other)]).unwrap().concat();
        let value = unit
            .split_once(&format!("!\"{name}\", i32 "))
            .map(|(_, rest)| rest[..1].parse().unwrap());
        assert_eq!(value, merged, "{name}: {own:?} and {other:?}");
    }
}

#[test]
fn constructors_join_one_list_unless_their_key_lost() {
    let module = |name: &str, priority: u32, key: &str| {
        format!(
            "@key = linkonce_odr global i32 0\ndefine void @{name}() {{\nret void\n}}\n\
             @llvm.global_ctors = appending global [1 x {{ i32, ptr, ptr }}] \
             [{{ i32, ptr, ptr }} {{ i32 {priority}, ptr @{name}, ptr {key} }}]\n"
        )
    };
    let modules = [
        module("a", 300, "@key") + &kernel(""),
        module("b", 200, "@key"),
        module("c", 100, "null"),
    ];
    let all = rendered(&Project::new("cpu22"), &modules.each_ref().map(String::as_str)).unwrap();
    let mut restored = all.into_bytes();
    offlink::ir::priorities::restore(&mut restored, Family::Amdgpu);
    let all = text(&restored);
    let lists = Vec::from_iter(all.lines().filter(|line| line.starts_with("@llvm.global_ctors")));
    let [list] = lists[..] else { panic!("{all}") };
    let entries = list
        .split("{ i32 ")
        .skip(1)
        .map(|entry| entry.split(", ptr null").next().unwrap().replace('"', ""));
    assert_eq!(Vec::from_iter(entries), ["300, ptr @a", "100, ptr @c"]);
}

#[test]
fn a_variable_declared_in_another_address_space_is_cast() {
    let project = Project::new("cpu22");
    for (defined, declared) in [(1, 0), (4, 1), (1, 1)] {
        let user = format!("@g = external addrspace({declared}) global i32\n")
            + &kernel(&format!("store ptr addrspace({declared}) @g, ptr %0"));
        let all = rendered(&project, &[&user, &format!("@g = addrspace({defined}) global i32 7")]);
        let all = all.unwrap().replace('"', "");
        let cast =
            format!("addrspacecast (ptr addrspace({defined}) @g to ptr addrspace({declared}))");
        assert_eq!(all.contains(&cast), defined != declared, "{all}");
    }
}

#[test]
fn many_constructors_for_nvidia_get_priorities_that_fix_their_order() {
    let list = |priorities: &[u32]| {
        let entries = priorities.iter().map(|priority| format!("{{ i32 {priority}, ptr @f }}"));
        format!("\n@llvm.global_ctors = [{}]\n", Vec::from_iter(entries).join(", "))
    };
    let spread = Vec::from_iter((0..17).map(|place| (65535 << 15) + place));
    for (family, expected) in
        [(Family::Nvptx, Vec::from_iter(65519..=65535)), (Family::Cpu, vec![65535; 17])]
    {
        let mut restored = list(&spread).into_bytes();
        offlink::ir::priorities::restore(&mut restored, family);
        assert_eq!(text(&restored), list(&expected));
    }
}

#[test]
fn no_call_is_marked_tail_where_a_local_may_move_to_the_stack() {
    let project = Project::new("cpu22");
    for (allocator, is_marked) in [("malloc", true), ("__kmpc_alloc_shared", false)] {
        let body = format!("%3 = tail call ptr @{allocator}(i64 8)\ntail call void @fill(ptr %3)");
        let declared = format!("declare ptr @{allocator}(i64)\ndeclare void @fill(ptr)");
        let units = rendered(&project, &[&(kernel(&body) + &declared)]).unwrap();
        assert!(units.contains("call void @"), "{units}");
        assert_eq!(units.contains("tail call"), is_marked, "{units}");
    }
}
