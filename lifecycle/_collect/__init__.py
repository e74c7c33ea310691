"""The collector kit, and the loops of `import` and `watch`. Plug-ins reach it through `lifecycle.collectors`."""
