//! Evaluates one ConfigurationPolicy against one cluster.

use drover_api::policy::ObjectTemplate;
use drover_plan::{Labels, text};
use serde_json::{Value, json};

use super::objects::{Failure, Objects, Served};
use super::resolver::Resolver;
use crate::configuration::{self, Finding, Rule, Step, Veil, Wish};
use crate::selection;
use crate::template::{Document, Side, mentions};

/// An object that others keep changing is left for the next evaluation after this many tries.
const TRIES: usize = 3;

pub(super) struct Evaluation<'a> {
    pub rule: &'a Rule,
    pub objects: &'a Objects,
    pub claims: Labels,
    /// Whether an upgrade enforces it, which also approves the installs that its Subscriptions wait for.
    pub is_upgrading: bool,
    /// What it wrote, in words. It is filled in even if the evaluation then fails.
    pub deeds: Vec<String>,
    pub veil: Veil<'a>,
}

impl Evaluation<'_> {
    /// A finding for each object, in the policy's order. A fault in one does not keep the others from their turn.
    pub async fn run(&mut self) -> Result<Vec<Finding>, Failure> {
        let outcome = self.findings().await;
        let cover = |said: String| self.veil.cover(&said);
        match outcome {
            Ok(findings) => Ok(findings.into_iter().map(|each| each.map(cover).map_err(cover)).collect()),
            Err(Failure::Unanswered(cause)) => Err(Failure::Unanswered(cover(cause))),
            Err(Failure::Unreachable(cause)) => Err(Failure::Unreachable(cover(cause))),
            Err(fault) => Err(Failure::Faulty(cover(fault.to_string()))),
        }
    }

    async fn findings(&mut self) -> Result<Vec<Finding>, Failure> {
        let (spec, mut resolver) = (&self.rule.spec, Resolver::new(self.objects));
        let (mut templates, mut is_sensitive) = (spec.object_templates.clone(), self.rule.is_sensitive);
        let is_raw = !spec.object_templates_raw.is_empty();
        if is_raw {
            let raw = Document { value: spec.object_templates_raw.as_str().into(), is_sensitive };
            let resolved = self.resolve(&mut resolver, raw, ("", "", &Value::Null)).await;
            let placed = |failure| match failure {
                Failure::Faulty(fault) => Failure::Faulty(format!("object-templates-raw, {fault}")),
                other => other,
            };
            let Some(raw) = resolved.map_err(placed)? else { return Ok(vec![skipped()]) };
            (templates, is_sensitive) =
                (configuration::raw_templates(&raw).map_err(Failure::Faulty)?, raw.is_sensitive);
        }
        let mut findings = Vec::new();
        for (index, template) in templates.iter().enumerate() {
            let definition = Document { value: template.object_definition.clone(), is_sensitive };
            match self.template(template, definition, is_raw).await {
                Ok(found) => findings.extend(found),
                Err(failure) => {
                    findings.push(Err(format!("object-templates[{index}]: {}", failure.words(true)?)))
                }
            }
        }
        findings.extend(templates.is_empty().then(|| Ok("it asks for no object".to_owned())));
        Ok(findings)
    }

    async fn template(
        &mut self,
        template: &ObjectTemplate,
        given: Document,
        is_resolved: bool,
    ) -> Result<Vec<Finding>, Failure> {
        // What an earlier object's enforcement wrote must be seen, so no lookup is remembered from that.
        let mut resolver = Resolver::new(self.objects);
        let is_templated = !is_resolved && self.rule.has_templates && mentions(&given.value, "{{");
        let is_for_each = is_templated && mentions(&given.value, ".Object");
        let definition = match is_templated && !is_for_each {
            true => self.resolve(&mut resolver, given, ("", "", &Value::Null)).await?,
            false => Some(given),
        };
        let Some(definition) = definition else { return Ok(vec![skipped()]) };
        self.veil.note(&definition, &[]);
        let served = self
            .objects
            .served(text(&definition.value["apiVersion"]), text(&definition.value["kind"]))
            .await?;
        let stated = |key: &str| {
            let own = text(&definition.value["metadata"][key]);
            if is_for_each && own.contains("{{") { String::new() } else { own.to_owned() }
        };
        let mut findings = Vec::new();
        for namespace in self.namespaces(&served, stated("namespace")).await? {
            for name in self.names(&served, &namespace, stated("name"), template).await? {
                let mut wanted = Some(definition.clone());
                if is_for_each {
                    let live = if name.is_empty() {
                        None
                    } else {
                        self.objects.get(&served, &namespace, &name).await?
                    };
                    let own = Document {
                        is_sensitive: definition.is_sensitive || definition.value["kind"] == "Secret",
                        ..definition.clone()
                    };
                    wanted = self
                        .resolve(&mut resolver, own, (&namespace, &name, &live.unwrap_or_default()))
                        .await?;
                }
                let Some(wanted) = wanted else { continue };
                self.veil.note(&wanted, &[&namespace, &name]);
                let wanted = Document { value: placed(wanted.value, &served, &namespace, &name)?, ..wanted };
                let wish = Wish::new(template, wanted, &served.plural, self.rule.is_enforced)
                    .map_err(Failure::Faulty)?;
                findings.push(self.object(&served, &wish).await?);
            }
        }
        findings.extend(findings.is_empty().then(|| Ok(format!("it applies to no {}", served.plural))));
        Ok(findings)
    }

    async fn resolve(
        &self,
        resolver: &mut Resolver<'_>,
        document: Document,
        (namespace, name, object): (&str, &str, &Value),
    ) -> Result<Option<Document>, Failure> {
        if !self.rule.has_templates {
            return Ok(Some(document));
        }
        let side = Side::Cluster {
            claims: self.claims.clone(),
            namespace: namespace.to_owned(),
            name: name.to_owned(),
            object: object.clone(),
        };
        resolver.resolve(document, side).await
    }

    async fn namespaces(&self, served: &Served, stated: String) -> Result<Vec<String>, Failure> {
        let selector = match &self.rule.spec.namespace_selector {
            _ if !served.is_namespaced => return Ok(vec![String::new()]),
            Some(selector) if stated.is_empty() => selector,
            _ => return Ok(vec![stated]),
        };
        let all = self.objects.list(&self.objects.served("v1", "Namespace").await?, "", "").await?;
        let picked = configuration::selected(selector, &all).map_err(Failure::Faulty)?;
        Ok(if picked.is_empty() { vec![String::new()] } else { picked })
    }

    async fn names(
        &self,
        served: &Served,
        namespace: &str,
        stated: String,
        template: &ObjectTemplate,
    ) -> Result<Vec<String>, Failure> {
        let has_place = !served.is_namespaced || !namespace.is_empty();
        let Some(selector) = template.object_selector.as_ref().filter(|_| stated.is_empty() && has_place)
        else {
            return Ok(vec![stated]);
        };
        let selector = selection::parse(&json!(selector))
            .ok_or_else(|| Failure::Faulty("its objectSelector is not valid".to_owned()))?;
        let all = self.objects.list(served, namespace, "").await?;
        let picked = all
            .iter()
            .map(|each| &each["metadata"])
            .filter(|own| selection::picks(&selector, &drover_plan::labels(&own["labels"])));
        Ok(picked.map(|own| text(&own["name"]).to_owned()).collect())
    }

    async fn object(&mut self, served: &Served, wish: &Wish) -> Result<Finding, Failure> {
        let (namespace, name) =
            (text(&wish.wanted["metadata"]["namespace"]), text(&wish.wanted["metadata"]["name"]));
        if name.is_empty() {
            return Ok(wish.among(&self.objects.list(served, namespace, "").await?));
        }
        for _ in 0..TRIES {
            let live = self.objects.get(served, namespace, name).await?;
            match self.steps(served, wish, live).await {
                Ok(Some(finding)) => return Ok(finding),
                Ok(None) => {}
                Err(failure) if failure.has_code(409) => {}
                Err(failure) => {
                    return Ok(Err(
                        wish.says(&format!("cannot be put right: {}", failure.words(wish.is_sensitive)?))
                    ));
                }
            }
        }
        Err(Failure::Unanswered(wish.says("keeps changing")))
    }

    /// `None` if the object must be looked at again.
    async fn steps(
        &mut self,
        served: &Served,
        wish: &Wish,
        live: Option<Value>,
    ) -> Result<Option<Finding>, Failure> {
        let (mut step, mut tried) = (wish.look(live.as_ref()), Value::Null);
        let live = live.unwrap_or_default();
        let (stored, deed) = loop {
            match step {
                Step::Found(finding) => {
                    if finding.is_err() && self.is_upgrading && self.rule.is_enforced {
                        self.approve_install(&live).await?;
                    }
                    return Ok(Some(finding));
                }
                Step::Try(merged) => {
                    let trial = match self.objects.try_update(served, &merged).await {
                        Ok(stored) => Ok(stored),
                        Err(failure) if failure.has_code(409) => return Ok(None),
                        Err(failure) => Err(failure.words(wish.is_sensitive)?),
                    };
                    (step, tried) = (wish.after_trial(&live, &merged, trial), merged);
                }
                Step::Create => {
                    break (Some(self.objects.create(served, &wish.wanted).await?), "was created".to_owned());
                }
                Step::Update(fields) => {
                    break (
                        Some(self.objects.update(served, &tried).await?),
                        format!("was updated, at {fields}"),
                    );
                }
                Step::Delete => {
                    break (
                        self.objects.delete(served, &live).await.map(|()| None)?,
                        "was deleted".to_owned(),
                    );
                }
            }
        };
        self.deeds.push(self.veil.cover(&wish.says(&deed)));
        Ok(stored.map(|stored| wish.finding(Vec::new(), &stored)))
    }

    async fn approve_install(&mut self, subscription: &Value) -> Result<(), Failure> {
        let Some(name) = configuration::pending_install_plan(subscription) else { return Ok(()) };
        let (served, namespace) = (
            self.objects.served("operators.coreos.com/v1alpha1", "InstallPlan").await?,
            text(&subscription["metadata"]["namespace"]),
        );
        let plan = self.objects.get(&served, namespace, name).await?;
        if let Some(mut plan) =
            plan.filter(|plan| plan["spec"]["approval"] == "Manual" && plan["spec"]["approved"] != true)
        {
            plan["spec"]["approved"] = true.into();
            self.objects.update(&served, &plan).await?;
            let deed = format!("installplans [{name}] in namespace {namespace} was approved");
            self.deeds.push(self.veil.cover(&deed));
        }
        Ok(())
    }
}

fn skipped() -> Finding {
    Ok("a template skipped it".to_owned())
}

/// A definition, with the name and namespace that it is evaluated under where it has none of its own.
fn placed(mut definition: Value, served: &Served, namespace: &str, name: &str) -> Result<Value, Failure> {
    let mut metadata = definition["metadata"].as_object().cloned().unwrap_or_default();
    for (key, fallback) in [("namespace", namespace), ("name", name)] {
        if metadata.get(key).is_some_and(|own| !own.is_string() && !own.is_null()) {
            return Err(Failure::Faulty(format!("metadata.{key} must be text")));
        }
        if metadata.get(key).is_none_or(|own| text(own).is_empty()) {
            metadata.insert(key.to_owned(), fallback.into());
        }
    }
    // An object that was saved from a cluster has these, and could not be created with them.
    metadata.retain(|key, _| {
        !["resourceVersion", "uid"].contains(&key.as_str()) && (served.is_namespaced || key != "namespace")
    });
    if metadata.get("namespace").is_some_and(|own| own == "") {
        return Err(Failure::Faulty("it has no namespace, and its namespaceSelector picks none".to_owned()));
    }
    definition["metadata"] = metadata.into();
    Ok(definition)
}
