"""Discovery, parsing and rasterization of labels: masks, LabelMe, COCO and YOLO."""
