"""Running a recording through the engine, and scoring the predictions."""
