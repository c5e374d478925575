"""The UI message stream of Vercel's AI SDK, versions 6 and 7."""
