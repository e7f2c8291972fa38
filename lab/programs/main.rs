fn main() {
    println!("no cryptography");
}
