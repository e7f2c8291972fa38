//! An answer's XML, as a tree of names and text.

use quick_xml::Reader;
use quick_xml::escape::resolve_xml_entity;
use quick_xml::events::Event;

/// EC2's answers are about a dozen deep, and dropping a tree takes a frame for each level.
const MOST_DEPTH: usize = 64;

#[derive(Default)]
pub struct Element {
    pub name: String,
    text: String,
    children: Vec<Element>,
}

impl Element {
    /// `None` unless it is a whole document.
    pub fn parse(document: &[u8]) -> Option<Self> {
        let mut reader = Reader::from_str(std::str::from_utf8(document).ok()?);
        reader.config_mut().expand_empty_elements = true;
        let mut open = vec![Self::default()];
        while open.len() <= MOST_DEPTH {
            match reader.read_event().ok()? {
                Event::Start(tag) => {
                    open.push(Self { name: tag.local_name().to_string(), ..Self::default() })
                }
                Event::End(_) => {
                    let closed = open.pop()?;
                    if open.len() == 1 {
                        return Some(closed);
                    }
                    open.last_mut()?.children.push(closed);
                }
                Event::Text(text) => open.last_mut()?.text.push_str(&text),
                Event::CData(text) => open.last_mut()?.text.push_str(&text),
                Event::GeneralRef(entity) => match entity.resolve_char_ref().ok()? {
                    Some(character) => open.last_mut()?.text.push(character),
                    None => open.last_mut()?.text.push_str(resolve_xml_entity(&entity)?),
                },
                Event::Eof => break,
                _ => {}
            }
        }
        None
    }

    /// The first element at a path such as `placement/availabilityZone`.
    pub fn at(&self, path: &str) -> Option<&Self> {
        path.split('/').try_fold(self, |parent, name| parent.children.iter().find(|each| each.name == name))
    }

    /// Empty if there is no such element.
    pub fn text(&self, path: &str) -> &str {
        self.at(path).map_or("", |element| &element.text)
    }

    /// Whether this is its own text.
    pub fn is(&self, text: &str) -> bool {
        self.text == text
    }

    /// The items of a list.
    pub fn items(&self, path: &str) -> &[Self] {
        self.at(path).map_or(&[], |list| &list.children)
    }

    /// `None` if there is no such list, which is not the same as an empty one.
    pub fn into_items(self, path: &str) -> Option<Vec<Self>> {
        let child = |parent: Self, name| parent.children.into_iter().find(|each| each.name == name);
        path.split('/').try_fold(self, child).map(|list| list.children)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_unescaped_and_only_whole_documents_are_read() {
        let read = Element::parse(b"<?xml version='1.0'?>\n<a>\n <b> x &amp; &#60;y</b><c/></a>").unwrap();
        assert_eq!(
            (read.text("b"), read.at("c").is_some(), read.at("d").is_some()),
            (" x & <y", true, false)
        );
        let deep = "<a>".repeat(100) + &"</a>".repeat(100);
        for broken in ["", "plain", "<a><b></b>", "<a></b>", "</a>", "<a>&own;</a>", &deep] {
            assert!(Element::parse(broken.as_bytes()).is_none(), "{broken}");
        }
    }
}
