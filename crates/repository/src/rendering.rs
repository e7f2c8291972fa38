//! Renders one source.

use std::path::Path;

use drover_api::application::Source;
use drover_manifest::{Diagnostics, Severity};
use drover_render::{Consumer, Options, Origin, Partial, Renderer};
use serde_json::Value;

use crate::source::{self, Method};
use crate::tree::Tree;
use crate::variables::Variables;
use crate::{Error, Keep, Output, Place, Repositories, Request, directory, kustomize};

/// How the renderer names kustomize's output, after the kustomization's directory.
const BUILT: &str = " (as kustomize builds it)";

pub(crate) struct Rendering<'a, T> {
    pub repositories: &'a Repositories,
    pub request: &'a Request<'a>,
    pub keep: Keep<'a, T>,
}

impl<T: Send> Rendering<'_, T> {
    pub fn add(&self, source: &Source, revision: &str, output: &mut Output<T>) -> Result<(), Error> {
        let variables = Variables::new(self.request, source, revision);
        if !source.chart.is_empty() {
            output.types.push("Helm");
            output.warnings.extend(source::ignored_options(source));
            return self.add_pulled_chart(source, revision, &variables, output);
        }
        if self.request.sources.len() > 1 && source.path.is_empty() && !source.reference.is_empty() {
            // It is there only for its files.
            output.types.push("Directory");
            return Ok(());
        }
        let tree = self.repositories.git.checkout(&source.repo_url, revision, self.request.access)?;
        let path = tree.directory(&source.path, revision)?;
        let source = source::overridden(source, &tree, &path, self.request.application)?;
        let method = Method::of(&source, &path)?;
        output.types.push(method.name());
        output.warnings.extend(source::ignored_options(&source));

        let kustomization = || {
            let missing =
                || Error::Path(format!("the path `{}` has no kustomization.yaml", tree.name(&path)));
            source::kustomization_in(&path).ok_or_else(missing)
        };
        let consumer = Placer { tree: &tree, keep: self.keep };
        let partial = match &method {
            Method::Helm(settings) => return self.add_chart(settings, &tree, &path, &variables, output),
            Method::Directory(settings) => {
                let files = directory::manifests(settings, &tree, &path, &mut output.warnings)?;
                self.renderer(&tree, &path)?.render_files(&files, &consumer)
            }
            Method::Kustomize(settings) => {
                kustomize::edit(settings, &tree, &kustomization()?, &variables)?;
                self.renderer(&tree, &path)?.render_partly(&path, &consumer)
            }
            Method::ZtpPlugin => self.renderer(&tree, &path)?.render_partly(&kustomization()?, &consumer),
            Method::Drover => self.renderer(&tree, &path)?.render_partly(&path, &consumer),
        };
        output.absorb(partial, &tree)
    }

    fn renderer(&self, tree: &Tree, path: &Path) -> Result<Renderer, Error> {
        let options = Options { repo_root: Some(tree.root.clone()), ..self.repositories.options.clone() };
        Renderer::new(path, options).map_err(|diagnostics| tree.failure(&diagnostics))
    }
}

impl<T> Output<T> {
    pub(crate) fn empty() -> Self {
        let (objects, broken, errors, warnings, types) = Default::default();
        Self { objects, broken, errors, warnings, types }
    }

    pub(crate) fn absorb(&mut self, partial: Partial<T>, tree: &Tree) -> Result<(), Error> {
        self.objects.extend(partial.objects.ok_or_else(|| tree.failure(&partial.diagnostics))?);
        self.broken.extend(partial.broken.iter().map(|file| tree.relative(file).to_owned()));
        for diagnostic in partial.diagnostics {
            let list =
                if diagnostic.severity == Severity::Error { &mut self.errors } else { &mut self.warnings };
            list.push(tree.tidy(&diagnostic.to_string()));
        }
        Ok(())
    }
}

/// Gives each object its place in the repository.
struct Placer<'a, T> {
    tree: &'a Tree,
    keep: Keep<'a, T>,
}

impl<T: Send> Consumer for Placer<'_, T> {
    type Kept = T;

    fn take(&self, object: Value, origin: &Origin, _: &mut Diagnostics) -> T {
        let location = origin.location();
        let mut parts = location.rsplitn(3, ':').skip(1);
        let (line, file) =
            (parts.next().and_then(|line| line.parse().ok()), parts.next().unwrap_or_default());
        let (file, line) = file.strip_suffix(BUILT).map_or((file, line), |directory| (directory, None));
        (self.keep)(object, &Place { file: self.tree.relative(file), line })
    }
}
