"""The SGLang plugin: a runner of chord's own, and chord inside SGLang's Humming runner."""
