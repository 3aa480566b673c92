"""The parts that the detectors share. Their modules have the names that OpenPCDet gives them."""
