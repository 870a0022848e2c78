"""One record becomes charts, a page, Markdown, JUnit and the terminal's summary."""
