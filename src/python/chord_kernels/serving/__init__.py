"""The interface that vLLM and SGLang ask of Humming, served by chord. docs/serving.md is the manual."""
