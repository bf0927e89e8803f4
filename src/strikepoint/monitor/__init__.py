"""The live page. One process steps the models and does nothing else; another serves browsers and reads samples."""
