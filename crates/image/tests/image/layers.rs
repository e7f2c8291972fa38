//! How layers add up to a directory.

use drover_image::limits;

use crate::build::{Content, Home, files, gzip, tar};

fn image(home: &Home, layers: &[Vec<u8>]) -> String {
    let mut content = Content::default();
    let digest = content.image(layers);
    content.tags.insert("v1".to_owned(), digest);
    home.layout(&content)
}

fn extract(layers: &[&[&str]]) -> Vec<String> {
    let home = Home::new();
    home.extract(&image(&home, &layers.iter().map(|entries| tar(entries)).collect::<Vec<_>>()))
}

fn refusal(layer: Vec<u8>) -> String {
    let home = Home::new();
    home.refusal(&image(&home, &[layer]))
}

#[test]
fn gzip_zstd_and_plain_layers_are_laid_in_order() {
    let home = Home::new();
    let layers = [
        gzip(&tar(&["./app/", "./app/a=1", "./app/b=1", "./etc/other=1", "application/c=1"])),
        zstd::encode_all(&tar(&["/app/b=2", "/app/c=2"])[..], 1).unwrap(),
        tar(&["app/", "app/c=3"]),
    ];
    assert_eq!(home.extract(&image(&home, &layers)), ["a=1", "b=2", "c=3"]);
}

#[test]
fn a_whiteout_hides_only_what_lower_layers_have() {
    let lower = ["app/file=1", "app/dir/a=1", "app/dir.yaml=1", "app/again=1"];
    let upper =
        ["app/.wh.file=", "app/.wh.dir=", "app/again=2", "app/.wh.again=", "app/.wh..=", "app/.wh...="];
    assert_eq!(extract(&[&lower, &upper]), ["again=2", "dir.yaml=1"]);
}

#[test]
fn an_opaque_directory_keeps_its_own_layers_files_wherever_the_marker_is() {
    let lower = ["app/dir/old=1", "app/dir/sub/old=1", "app/beside=1"];
    let upper = ["app/dir/sub/before=2", "app/dir/.wh..wh..opq=", "app/dir/after=2"];
    assert_eq!(extract(&[&lower, &upper]), ["beside=1", "dir/after=2", "dir/sub/before=2"]);
    assert_eq!(extract(&[&lower, &[".wh..wh..opq=", "app/new=2"]]), ["new=2"]);
}

#[test]
fn a_file_and_a_directory_replace_each_other() {
    assert_eq!(extract(&[&["app/a/x=1", "app/b=1"], &["app/a=2", "app/b/", "app/b/y=2"]]), ["a=2", "b/y=2"]);
    assert_eq!(extract(&[&["app/a/x=1"], &["app/a=2"], &["app/a/", "app/a/y=3"]]), ["a/y=3"]);
}

#[test]
fn links_inside_the_directory_become_copies() {
    let layer = [
        "app/dir/a=1",
        "app/near -> dir/a",
        "app/far -> /app/near",
        "app/all -> ../app/dir",
        "app/hard => app/dir/a",
    ];
    assert_eq!(extract(&[&layer, &["app/all/a=2"]]), ["all/a=2", "dir/a=2", "far=2", "hard=1", "near=2"]);
}

#[test]
fn links_that_leave_dangle_or_loop_are_left_out() {
    let layer = [
        "etc/other=1",
        "app/kept=1",
        "app/out -> ../etc/other",
        "app/hard => etc/other",
        "app/dangling -> nothing",
        "app/one -> two",
        "app/two -> one",
        "app/dir/up -> ..",
    ];
    assert_eq!(extract(&[&layer]), ["kept=1"]);
}

#[test]
fn a_link_never_reads_or_writes_this_machines_files() {
    let home = Home::new();
    home.write("private/key", "mine");
    let link = format!("app/private -> {}", home.path("private").display());
    let reference =
        image(&home, &[tar(&["app/kept=1", &link, "app/private/key=theirs", "app/private/new=1"])]);
    assert_eq!(home.extract(&reference), ["kept=1"]);
    assert_eq!(files(&home.path("private")), ["key=mine"]);
}

#[test]
fn the_directory_may_itself_be_behind_a_link() {
    assert_eq!(extract(&[&["var/app/a=1", "app -> var/app"]]), ["a=1"]);
}

#[test]
fn a_path_that_climbs_is_refused() {
    assert!(refusal(tar(&["app/../../x=1"])).ends_with("the path `app/../../x` could leave the image"));
}

#[test]
fn an_image_without_the_directory_is_refused() {
    assert!(refusal(tar(&["other/a=1", "app=1"])).ends_with("it has no directory /app"));
}

#[test]
fn a_layer_that_is_cut_short_is_refused() {
    let whole = tar(&[&format!("app/a={}", "x".repeat(2000))]);
    assert!(refusal(whole[..1500].to_vec()).contains("its content is unreadable"));
}

#[test]
fn a_link_that_linux_could_not_make_is_refused() {
    let (mut builder, mut header) = (tar::Builder::new(Vec::new()), tar::Header::new_gnu());
    header.set_entry_type(tar::EntryType::Symlink);
    header.set_size(0);
    builder.append_link(&mut header, "app/link", "a/../".repeat(1000)).unwrap();
    assert!(refusal(builder.into_inner().unwrap()).ends_with("limit of 4095 bytes in one link's target"));
}

#[test]
fn long_names_are_read_up_to_the_limit() {
    let layer = |name: &str| {
        let (mut builder, mut header) = (tar::Builder::new(Vec::new()), tar::Header::new_gnu());
        header.set_size(1);
        builder.append_data(&mut header, format!("app/{name}"), &b"1"[..]).unwrap();
        builder.into_inner().unwrap()
    };
    let (home, name) = (Home::new(), "n".repeat(200));
    assert_eq!(home.extract(&image(&home, &[layer(&name)])), [format!("{name}=1")]);
    let endless = "n".repeat(limits::HEADER_BYTES as usize);
    assert!(refusal(layer(&endless)).ends_with("over the limit of 1048576 bytes in one entry's headers"));
    let deep = "d/".repeat(limits::PATH_DEPTH) + "a";
    assert!(refusal(layer(&deep)).ends_with("over the limit of 200 names in one path"));
}
