//! Node configuration: rendering, rollouts and the node agent.
