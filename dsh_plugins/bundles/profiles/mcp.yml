summary: Add, list and remove MCP servers, and sign in to them
bundles: [base, mcp]
layers: changes
